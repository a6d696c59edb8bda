#pragma once

#include <optional>
#include <string>

#include "packrun/resume/dry_run.h"
#include "packrun/runtime/world.h"
#include "packrun/submit/job_chain_manager.h"

namespace packrun::runtime {

struct RunOptions {
  std::string state_folder;  ///< Absolute.
  std::string arguments;     ///< What follows `packrun status` to name this workflow.
  std::string version;
  resume::Selection selection;
  Variables overrides;
  submit::JobRole role;
  std::string scratch_dir;
  std::optional<Duration> time;  ///< `--time`
  Instant started;               ///< When the program did.
};

/// Rank 0's part of `packrun run`: drives a RunController with real nodes, threads and clocks.
ExitStatus run_master(World& world, const workflow::Workflow& workflow, const RunOptions& options);

}  // namespace packrun::runtime
