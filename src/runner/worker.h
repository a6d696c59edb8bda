#pragma once

#include <memory>

#include "packrun/node/node.h"
#include "peers.h"

namespace packrun {

/// The life of every rank but the master: it works for its node, or sleeps if another does. Returns once
/// its tasks are gone: true if it was told to exit, false if its parent fell silent.
bool serve(Peers& peers, std::unique_ptr<KeeperSource> keepers, const StatedCapacity& stated,
           const Environment& environment);

}  // namespace packrun
