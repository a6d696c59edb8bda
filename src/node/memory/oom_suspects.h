// Works out whose process the kernel has killed. The kernel tells an ordinary user only that it killed one.
#pragma once

#include <vector>

#include "node/memory/tree_meter.h"
#include "packrun/base/ids.h"

namespace packrun::node {

struct SlotExits {
  SlotId slot{};
  TreeExits exits;
  Bytes growth;  ///< How much a process of it can have grown unseen.
};

struct OomSuspects {
  std::vector<SlotId> slots;  ///< Each may have lost a process.
  bool are_certain = false;
};

/// The kernel takes the largest process, so a slot is a suspect if it has lost one that may have been about
/// as large as any that is left. Where a SIGKILL is seen for each of the `kills`, the other slots are clear.
OomSuspects find_oom_suspects(const std::vector<SlotExits>& slots, std::int64_t kills);

}  // namespace packrun::node
