#pragma once

#include "node/keeper/keeper_loop.h"

namespace packrun::node {

/// Runs a `setup` script in bash, and returns the environment and limits that it leaves.
SetupResult run_setup(KeeperLoop& loop, const RunSetup& setup);

}  // namespace packrun::node
