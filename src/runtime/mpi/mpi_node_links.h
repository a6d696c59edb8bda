#pragma once

#include <memory>

#include "packrun/node/node_agent.h"
#include "packrun/runtime/node_links.h"
#include "runtime/mpi/handshake.h"

namespace packrun::runtime {

/// Makes the NodeLinks of a real job. The master's own NodeAgent runs on a thread, so that the memory guard
/// keeps its pace while the master is busy. `tree` is null if there are no other ranks.
std::unique_ptr<NodeLinks> make_mpi_node_links(node::ForkServer& fork_server, NodeList list, RankTree* tree);

}  // namespace packrun::runtime
