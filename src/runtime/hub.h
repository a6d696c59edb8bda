#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "packrun/node/node_agent.h"
#include "packrun/runtime/world.h"
#include "runtime/peers.h"

namespace packrun::runtime {

/// The nodes of a world, as the master knows them once every rank has its part.
struct Roster {
  std::optional<batch::Allocation> allocation;
  node::Capacity own;
  std::vector<protocol::NodeInfo> nodes;  ///< By NodeId.
  std::vector<Rank> ranks;                ///< Likewise: the working rank.
};

/// The master's World. Its own node is driven by a thread, so that the memory guard keeps its pace
/// while the master is busy. `peers` is null if there are no other ranks.
std::unique_ptr<World> make_hub(node::ForkServer& keepers, Roster roster, Peers* peers);

}  // namespace packrun::runtime
