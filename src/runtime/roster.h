#pragma once

#include <optional>
#include <vector>

#include "runtime/hub.h"
#include "runtime/peers.h"
#include "runtime/wire.h"

// How ranks are sorted into nodes.
namespace packrun::runtime {

wire::Hello own_hello(const Environment& environment);

struct NodeRanks {
  Rank worker{};
  wire::Work work;
};

/// `hellos` is by rank. Each host's first rank works, and the first node is rank 0's. With
/// `ranks_as_nodes`, every rank is a node of its own.
std::vector<NodeRanks> group_ranks(const std::vector<wire::Hello>& hellos,
                                   const std::optional<batch::Allocation>& allocation, bool ranks_as_nodes);

node::Capacity capacity_for(const wire::Work& work, const node::StatedCapacity& stated);

/// The master's side of the start: hears every rank, gives each its part, and hears what each node has.
/// `peers` is null if there are no other ranks. Returns nothing if a stop signal came first.
std::optional<Roster> call_roll(Peers* peers, std::optional<batch::Allocation> allocation,
                                const node::StatedCapacity& stated, const Environment& environment);

}  // namespace packrun::runtime
