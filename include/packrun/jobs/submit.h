#pragma once

#include <optional>
#include <ostream>
#include <string>

#include "packrun/jobs/scaling.h"
#include "packrun/jobs/shapes.h"
#include "packrun/state/survey.h"

// What `script`, `submit`, `scale` and `cancel` do, on the login node. Each throws UserError for bad input.
namespace packrun {

/// What the user typed.
struct JobOrder {
  std::string file;
  std::string state_folder;
  bool state_is_stated = false;
  Variables overrides;
  Selection selection;
  std::string shape;  ///< `--job`
  JobSettings flags;
  JobSettings site;
  Environment environment;
  std::string program;  ///< packrun, as jobs are to call it.
};

/// Results go to `out`, and remarks to `err`.
struct Streams {
  std::ostream& out;
  std::ostream& err;
};

struct ScaleTarget {
  scaling::Totals fixed;
  bool adapt = false;
  scaling::Totals least;
  scaling::Totals most;
};

void print_job_script(const JobOrder& order, Streams streams);
ExitStatus submit_workflow(const JobOrder& order, Streams streams);
ExitStatus scale_workflow(const JobOrder& order, const ScaleTarget& target, Streams streams);
ExitStatus cancel_workflow(const std::string& state_folder, const Environment& environment, Streams streams);

}  // namespace packrun
