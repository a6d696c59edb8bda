#pragma once

#include <functional>

#include "packrun/graph/task_graph.h"
#include "packrun/scheduler/usage_estimator.h"
#include "packrun/store/history.h"

namespace packrun::resume {

/// What a run would begin with, for a plan to start from.
struct PlanInput {
  graph::TaskGraph graph;
  scheduler::UsageEstimator estimator;
  /// The size of a task's inputs as they are now.
  std::function<Bytes(const graph::TaskCatalog&, TaskId)> measure_inputs;
};

/// Applies the rules for what runs again, and writes nothing. `workflow` must outlive the result.
PlanInput plan_input(const workflow::Workflow& workflow, const store::History& history);

}  // namespace packrun::resume
