#pragma once

#include <functional>

#include "packrun/base/error.h"

// Turns exceptions into exit statuses, at the top of each process.
namespace packrun {

/// The exit status for a bug in packrun: EX_SOFTWARE.
constexpr auto kOwnBug = static_cast<ExitStatus>(70);

/// Runs `action`. If it throws, prints the error and returns the exit status that goes with it.
ExitStatus reporting_errors(const std::function<ExitStatus()>& action);

}  // namespace packrun
