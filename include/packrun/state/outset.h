#pragma once

#include <functional>
#include <memory>

#include "packrun/schedule/graph.h"
#include "packrun/schedule/model.h"
#include "packrun/state/history.h"

namespace packrun {

/// What a run would begin with, for a plan to start from.
struct Outset {
  std::unique_ptr<Graph> graph;
  Model model;
  /// The size of a task's inputs as they are now.
  std::function<Bytes(const Catalog&, TaskId)> measure_inputs;
};

/// Applies the rules for what runs again, and writes nothing. `workflow` must outlive the result.
Outset outset_of(const Workflow& workflow, const History& history);

}  // namespace packrun
