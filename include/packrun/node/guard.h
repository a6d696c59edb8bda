#pragma once

#include <vector>

#include "packrun/protocol/memory_reserve.h"
#include "packrun/protocol/messages.h"

// The memory guard's policy. It has no clock and reads no process, so real and simulated nodes share it.
namespace packrun::node::guard {

/// The guard stops tasks once the node's use passes this. It lies within the reserve.
Bytes kill_threshold(Bytes limit);

/// How long `cpus` processors surely need to allocate `headroom`.
Duration sampling_interval(Bytes headroom, int cpus);

/// A slot that has processes: a running attempt, or a persistent command between two tasks.
struct SlotMemory {
  SlotId slot{};
  Bytes budget;
  Bytes used;
  Duration work{};       ///< What a stop would lose: the attempt's age times its CPUs.
  bool leaving = false;  ///< Killed but not yet reaped. `used` is what it held when it was killed.
};

/// A node's memory at one moment.
struct MemorySnapshot {
  Bytes limit;
  Bytes unowned;  ///< Belongs to no slot: packrun itself, files in /dev/shm.
  std::vector<SlotMemory> slots;
};

struct Victim {
  SlotId slot{};
  protocol::Ending ending = protocol::Ending::memory_stop;  ///< Or crowded_out.
  bool alone = false;

  bool operator==(const Victim&) const = default;
};

/// report::Usage::used.
Bytes used(const MemorySnapshot& node);

/// report::Usage::excess.
Bytes excess(const MemorySnapshot& node);

/// Whether an attempt with this budget may begin in `slot`, whose own holder, if any, it replaces.
/// A node that holds nothing else always has room, so that no attempt waits for ever.
bool has_room(const MemorySnapshot& node, SlotId slot, Bytes budget);

/// Whom to kill so that use falls to the level once they, and those already leaving, are reaped.
/// Over-budget holders go first, then the others; within each kind, those that lose the least work.
std::vector<Victim> choose_victims(const MemorySnapshot& node);

}  // namespace packrun::node::guard
