#pragma once

#include <cstdint>
#include <string>

#include "packrun/base/terminal.h"
#include "packrun/view/observer.h"
#include "packrun/view/snapshot.h"

// What `packrun status` prints.
namespace packrun::view {

/// With `fit_screen`, details are left out until it fits the terminal's rows.
StyledLines status_lines(const Snapshot& snapshot, const Terminal& terminal, bool fit_screen = false);
std::string status_json(const Snapshot& snapshot, std::size_t max_failure_groups = SIZE_MAX);

/// Shows the status on standard output, again and again, until nothing is left running or queued, or
/// until it is interrupted.
void watch_status(Observer& observer, Duration interval);

}  // namespace packrun::view
