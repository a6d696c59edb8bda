#pragma once

#include <string>
#include <vector>

#include "controller/run_context.h"

// How far a run is, and with which exit status it ends.
namespace packrun::controller {

/// Counts every unfinished task as pending. An expansion counts only while it is to come, or if it failed.
graph::TaskCounts count_tasks(const graph::TaskGraph& graph);
RunProgress progress_of(RunContext& run);

/// What is true when a run has nothing more to start.
struct FinalState {
  graph::TaskCounts tasks;
  std::vector<scheduler::PendingStep> pending;
  std::string stopped_by;  ///< Empty unless something told it to stop.
  bool hit_max_failures = false;
  bool others_will_do_the_rest = false;
  bool in_submission = false;
};

RunResult result_of(const workflow::Workflow& workflow, const FinalState& state);

}  // namespace packrun::controller
