#pragma once

#include <optional>
#include <string>
#include <vector>

#include "packrun/base/error.h"
#include "packrun/batch/job_script.h"
#include "packrun/submit/demands.h"
#include "packrun/workflow/workflow.h"

// From `[job]`, `[jobs.NAME]`, a site file, flags and the scheduler's variables to the jobs to ask for.
namespace packrun::submit {

/// The shape of `[job]` itself. It runs the steps that no `[jobs.NAME]` names.
constexpr const char* kDefaultShape = "default";
constexpr int kDefaultResubmits = 20;

/// A key of `[job]`. Its flag is the same with dashes.
struct JobKey {
  std::string name;
  std::string value_name;
  std::string help;
  bool list = false;
};
const std::vector<JobKey>& job_keys();

struct SettingOrigin {
  std::string key;
  std::string value;
  std::string source;  ///< `--time`, `site.toml:3`, `$SBATCH_ACCOUNT`, `derived: ...`
};

struct JobShape {
  std::string name;
  std::vector<StepId> steps;
  batch::JobRequest request;
  std::string launcher;
  std::string interface;
  std::string scratch_dir;
  int max_resubmits = kDefaultResubmits;
  int queue_ahead = 0;
  std::vector<SettingOrigin> origins;
};

/// The sources of job settings other than the workflow file.
struct ShapeSources {
  JobSettings flags;
  JobSettings site;
  std::string flags_for;  ///< The one shape that the flags are for, or empty for all.
  Environment environment;
  std::string scheduler;  ///< The installed scheduler, if any.
};

/// The names of the shapes that have steps, the default first.
std::vector<std::string> shape_names(const workflow::Workflow& workflow);
/// Throws UserError if there is no such shape.
std::vector<StepId> steps_of_shape(const workflow::Workflow& workflow, const std::string& name);

/// In the order of shape_names(). What no source gives is derived, so that the largest task fits. Throws
/// UserError with every bad value.
std::vector<JobShape> job_shapes(const workflow::Workflow& workflow, const StepDemands& demands,
                                 const ShapeSources& sources);

/// An error for each step with a task that fits none of the shapes that run it.
Diagnostics find_oversized_tasks(const workflow::Workflow& workflow, const StepDemands& demands,
                                 const std::vector<JobShape>& shapes);

/// For `check`. Errors for bad values in `[job]` and `[jobs.NAME]`, and warnings for tasks that fit no shape,
/// since flags may yet change those. Asks no scheduler, and does not throw.
Diagnostics check_job_settings(const workflow::Workflow& workflow);

}  // namespace packrun::submit
