#pragma once

#include <functional>

#include "packrun/view/snapshot.h"

namespace packrun::view {

/// Visits the tasks that a task waits for, with those that the reading of a set waits for on its behalf.
/// The state holds no edges, so they are worked out from the steps' `after` and `each`, and the items' ids.
void for_each_parent(const Snapshot& snapshot, const TaskView& task,
                     const std::function<void(const TaskView&)>& visit);

/// Null for a step that the workflow has lost.
const store::StepRecord* find_record(const store::History& history, std::string_view step);

}  // namespace packrun::view
