#pragma once

#include <optional>
#include <ostream>
#include <string>

#include "packrun/resume/dry_run.h"
#include "packrun/submit/shapes.h"

// What `script`, `submit`, `scale` and `cancel` do, on the login node. Each throws UserError for bad input.
namespace packrun::submit {

/// The command line and environment of these commands.
struct SubmitOptions {
  std::string file;
  std::string state_folder;
  bool state_is_stated = false;
  Variables overrides;
  resume::Selection selection;
  std::string shape;  ///< `--job`
  JobSettings flags;
  JobSettings site;
  Environment environment;
  std::string program;  ///< packrun, as jobs are to call it.
};

/// Results go to `out`, and remarks to `err`.
struct OutputStreams {
  std::ostream& out;
  std::ostream& err;
};

namespace scaling {
/// `--jobs`, `--cores`, `--memory` and `--gpus`, or their `--min-` or `--max-` forms.
struct ScaleTotals {
  std::optional<int> jobs;
  std::optional<int> cores;
  std::optional<Bytes> memory;
  std::optional<int> gpus;

  bool any() const { return jobs || cores || memory || gpus; }
};
}  // namespace scaling

/// The size that `scale` is asked for.
struct ScaleTarget {
  scaling::ScaleTotals fixed;
  bool adapt = false;
  scaling::ScaleTotals least;
  scaling::ScaleTotals most;
};

void print_job_script(const SubmitOptions& options, OutputStreams streams);
ExitStatus submit_workflow(const SubmitOptions& options, OutputStreams streams);
ExitStatus scale_workflow(const SubmitOptions& options, const ScaleTarget& target, OutputStreams streams);
ExitStatus cancel_workflow(const std::string& state_folder, const Environment& environment,
                           OutputStreams streams);

}  // namespace packrun::submit
