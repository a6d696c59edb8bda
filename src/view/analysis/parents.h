#pragma once

#include <functional>

#include "packrun/view/snapshot.h"

// Rebuilds the edges of the DAG from task names, the steps' `after` and `each`, and the items' ids.
// This repeats the rules of graph::TaskGraph, and must agree with them. It is needed because the state
// folder records no edges, and it stays until the state format does.
namespace packrun::view {

/// Visits the tasks that `task` waits for, directly or through the expansion of a deferred set.
void for_each_parent(const Snapshot& snapshot, const TaskView& task,
                     const std::function<void(const TaskView&)>& visit);

/// Null for a step that is no longer in the workflow.
const store::StepRecord* find_record(const store::History& history, std::string_view step);

}  // namespace packrun::view
