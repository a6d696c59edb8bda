#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "packrun/view/snapshot.h"

// Groups failed tasks by their likely cause.
namespace packrun::view {

/// Failed tasks of one step that seem to have one cause.
struct FailureGroup {
  std::int64_t count = 0;
  std::vector<TaskView> examples;  ///< The first few. Never empty.
  std::vector<std::string> log;    ///< The last lines of the first one's log.

  /// `segment/sub-01 and 2 more: exit status 1`
  std::string title() const;
};

/// The groups, largest first. Reads a bounded number of logs, and leaves out all but the largest hundred
/// groups.
std::vector<FailureGroup> group_failures(const Snapshot& snapshot);

}  // namespace packrun::view
