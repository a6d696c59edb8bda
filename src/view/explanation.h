#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "packrun/view/snapshot.h"

namespace packrun::view {

/// Why a task is in its state.
struct Explanation {
  /// `task`, `run` if none is live, or a Wait's name. Only for a pending task.
  std::optional<std::string_view> waits_for;
  std::vector<std::string> sentences;
  /// The first few of the tasks that hold it: unfinished parents, or the failures that block it.
  std::vector<TaskView> holders;
  std::int64_t holder_count = 0;
};

Explanation explain(const Snapshot& snapshot, const TaskView& task);

}  // namespace packrun::view
