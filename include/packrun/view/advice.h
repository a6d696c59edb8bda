#pragma once

#include <string>
#include <vector>

#include "packrun/state/history.h"

namespace packrun {

/// The few lines that end a run: what was asked for against what was used, and what to ask for next time.
/// Safe for a terminal. Empty when there is nothing worth saying.
std::vector<std::string> advice_lines(const History& history);

}  // namespace packrun
