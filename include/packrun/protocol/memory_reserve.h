#pragma once

#include "packrun/base/units.h"

namespace packrun::protocol {

/// The part of a node's memory limit that no budget may take: room for packrun itself, plus the reaction
/// margin. NodeInfo::memory is the limit less this.
Bytes memory_reserve(Bytes limit);

/// What tasks may allocate between two samples of the memory guard, and while a busy machine keeps the
/// guard waiting.
Bytes reaction_margin(Bytes limit);

}  // namespace packrun::protocol
