#pragma once

#include <string>
#include <vector>

#include "packrun/store/history.h"

// The lines that end a run: its failures, and what to ask for next time.
namespace packrun::view {

/// What was asked for against what was used, and what to ask for next time.
/// Safe for a terminal. Empty when there is nothing worth saying.
std::vector<std::string> advice_lines(const store::History& history);

/// The largest few groups of failures, each with the end of one log. Safe for a terminal.
std::vector<std::string> failure_lines(const store::History& history, const std::string& state_folder);

}  // namespace packrun::view
