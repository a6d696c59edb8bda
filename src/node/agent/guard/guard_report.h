// Words the end of an attempt that the guard has killed.
#pragma once

#include "node/agent/agent_slot.h"
#include "packrun/node/capacity.h"

namespace packrun::node {

GuardKill over_max_memory(Bytes used, Bytes max_memory);

/// Sets the ending, the reason and the blame. `end.ended.peak` is final.
void end_as_killed(AttemptEnd& end, const AgentSlot& slot, const Capacity& capacity, bool is_only_task);

}  // namespace packrun::node
