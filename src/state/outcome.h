#pragma once

#include <string>
#include <vector>

#include "packrun/schedule/scheduler.h"
#include "packrun/state/coordinator.h"

// How a run stands, and how it ends.
namespace packrun {

Tally count_tasks(const Graph& graph);

/// What is true when a run has nothing more to start.
struct Situation {
  Tally tally;
  std::vector<Holdup> holdups;
  std::string stopped_by;  ///< Empty unless something told it to stop.
  bool hit_max_failures = false;
  bool others_live = false;
  bool in_submission = false;
};

Conclusion conclude(const Workflow& workflow, const Situation& situation);

std::vector<record::StepWait> step_waits(const std::vector<Holdup>& holdups);

}  // namespace packrun
