#pragma once

#include <memory>

#include "packrun/node/node_agent.h"
#include "runtime/peers.h"

namespace packrun::runtime {

/// The life of every rank but the master: it works for its node, or sleeps if another does. Returns once
/// its tasks are gone: true if it was told to exit, false if its parent fell silent.
bool serve(Peers& peers, std::unique_ptr<node::ForkServer> keepers, const node::StatedCapacity& stated,
           const Environment& environment);

}  // namespace packrun::runtime
