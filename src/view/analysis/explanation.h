#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "packrun/view/snapshot.h"

namespace packrun::view {

/// Why a task is in its state, as `packrun why` tells it.
struct Explanation {
  /// What a pending task waits for: `task`, `run` if none is live, or a PendingReason's name.
  std::optional<std::string_view> waits_for;
  std::vector<std::string> sentences;
  /// The first few of the tasks that it waits for: unfinished parents, or the failures that block it.
  std::vector<TaskView> blockers;
  std::int64_t blocker_count = 0;
};

Explanation explain(const Snapshot& snapshot, const TaskView& task);

// Rebuilds the edges of the DAG from task names, the steps' `after` and `each`, and the items' ids.
// This repeats the rules of graph::TaskGraph, and must agree with them. It is needed because the state
// folder records no edges, and it stays until the state format does.

/// Visits the tasks that `task` waits for, directly or through the expansion of a deferred set.
void for_each_parent(const Snapshot& snapshot, const TaskView& task,
                     const std::function<void(const TaskView&)>& visit);

/// Null for a step that is no longer in the workflow.
const store::StepRecord* find_record(const store::History& history, std::string_view step);

}  // namespace packrun::view
