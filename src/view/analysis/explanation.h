#pragma once

#include <cstdint>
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

}  // namespace packrun::view
