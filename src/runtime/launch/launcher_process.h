#pragma once

#include <optional>
#include <string>
#include <vector>

#include "packrun/base/error.h"
#include "packrun/batch/launch.h"
#include "runtime/launch/launch_protocol.h"

namespace packrun::runtime {

/// How a launcher ended.
struct LaunchResult {
  bool started = false;    ///< The master started.
  bool signalled = false;  ///< The supervisor got a stop signal.
  std::optional<ExitStatus> status;
  std::string refusal;  ///< Why no launcher can work.
  std::string failure;  ///< Why there is no status.
};

/// Starts this program under a launcher, relays its output and this process's stop signals, and waits for it.
LaunchResult run_launcher(const batch::LaunchLine& line, const LaunchToken& token,
                          const std::vector<std::string>& arguments, Duration longest_start);

}  // namespace packrun::runtime
