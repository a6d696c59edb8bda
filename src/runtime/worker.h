#pragma once

#include <memory>

#include "packrun/node/node_agent.h"
#include "runtime/mpi/rank_tree.h"

namespace packrun::runtime {

/// The loop of every rank but the master. A node's first rank runs its NodeAgent, and the others sleep.
/// Returns once its tasks are gone: true if it got Shutdown, false if its parent fell silent.
bool run_worker(RankTree& tree, std::unique_ptr<node::ForkServer> fork_server,
                const node::StatedCapacity& stated, const Environment& environment);

}  // namespace packrun::runtime
