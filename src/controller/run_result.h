#pragma once

#include <string>
#include <vector>

#include "packrun/controller/run_controller.h"
#include "packrun/scheduler/scheduler.h"

// How a run stands, and how it ends.
namespace packrun::controller {

RunProgress count_tasks(const graph::TaskGraph& graph);

/// What is true when a run has nothing more to start.
struct Situation {
  RunProgress tally;
  std::vector<scheduler::PendingStep> holdups;
  std::string stopped_by;  ///< Empty unless something told it to stop.
  bool hit_max_failures = false;
  bool others_live = false;
  bool in_submission = false;
};

RunResult conclude(const workflow::Workflow& workflow, const Situation& situation);

std::vector<record::PendingStep> step_waits(const std::vector<scheduler::PendingStep>& holdups);

}  // namespace packrun::controller
