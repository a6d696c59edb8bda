#pragma once

#include <string>

#include "packrun/base/terminal.h"
#include "packrun/view/snapshot.h"

// What `packrun why` prints.
namespace packrun::view {

/// What the task waits for, why it failed or ran again, and each of its attempts.
StyledLines why_lines(const Snapshot& snapshot, const TaskView& task, const Terminal& terminal);
std::string why_json(const Snapshot& snapshot, const TaskView& task);

}  // namespace packrun::view
