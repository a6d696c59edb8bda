#pragma once

#include <optional>
#include <string>

#include "packrun/jobs/steward.h"
#include "packrun/runner/world.h"
#include "packrun/state/survey.h"

namespace packrun {

struct RunOptions {
  std::string state_folder;  ///< Absolute.
  std::string arguments;     ///< What follows `packrun status` to name this workflow.
  std::string version;
  Selection selection;
  Variables overrides;
  JobRole role;
  std::string scratch_dir;
  std::optional<Duration> time;  ///< `--time`
  Instant started;               ///< When the program did.
};

/// Rank 0's part of `packrun run`: drives a Coordinator with real nodes, threads and clocks.
ExitStatus run_master(World& world, const Workflow& workflow, const RunOptions& options);

}  // namespace packrun
