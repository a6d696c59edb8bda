#pragma once

#include <vector>

#include "packrun/protocol/messages.h"

// The memory guard's policy. It has no clock and reads no process, so real and simulated nodes share it.
namespace packrun::node::guard {

/// The guard kills tasks once the node's use passes this threshold, which lies within the memory reserve.
Bytes kill_threshold(Bytes limit);

/// The most that `cpus` processors can allocate in this time.
Bytes growth_within(Duration time, int cpus);

/// The next MemorySnapshot::extra_margin, once `extra` has not kept the kernel from acting.
Bytes widened_margin(Bytes limit, Bytes extra);

/// The shortest time in which `cpus` processors can allocate `headroom`, and so the longest safe interval
/// between samples.
Duration sampling_interval(Bytes headroom, int cpus);

/// The looks that a keeper has taken at the files of one attempt.
struct FileLooks {
  Duration age{};                  ///< Of the attempt.
  Duration cost{};                 ///< Of all looks.
  Duration since_last{};           ///< Since the latest look began.
  bool has_found = false;          ///< The attempt is known to have files in memory.
  bool shmem_has_changed = false;  ///< The machine's, since the latest look.
};

/// Other programs may keep shared memory changing, so the cost is bounded, and more tightly until a file is
/// found. That tighter bound does not hold back a look for long, since a writer is found only while it
/// writes.
bool may_look_again(const FileLooks& looks);

/// A slot that has processes: a running attempt, or a persistent command between two tasks.
struct SlotMemory {
  SlotId slot{};
  Bytes budget;
  Bytes used;
  Duration work{};     ///< What a kill would lose: the attempt's age times its CPUs.
  bool dying = false;  ///< Killed but not yet reaped. `used` is what it held when it was killed.
};

/// A node's memory at one moment.
struct MemorySnapshot {
  Bytes limit;
  Bytes unowned;  ///< Memory of no slot: packrun itself, files that tasks left in /dev/shm.
  std::vector<SlotMemory> slots;
  Bytes extra_margin;  ///< How much earlier the guard acts, since the kernel has acted first or must not.
  Bytes hot_files;     ///< The page cache that the tasks need for the files that they map.
};

/// A slot whose processes the guard must kill.
struct Victim {
  SlotId slot{};
  protocol::Ending ending = protocol::Ending::memory_stop;  ///< Or crowded_out.
  bool alone = false;                                       ///< It filled the node by itself.
  bool blames_node = false;  ///< It was the only task, but much of the node's memory belonged to none.

  bool operator==(const Victim&) const = default;
};

/// The threshold less the extra margin. That margin never takes from the budget of a task that runs alone.
Bytes kill_threshold(const MemorySnapshot& node);

/// How a slot ends if it is stopped now.
Victim as_victim(const MemorySnapshot& node, const SlotMemory& entry);

/// All memory in use, for report::Usage::used.
Bytes used(const MemorySnapshot& node);

/// The use beyond the budgets and the reserve, for report::Usage::excess.
Bytes excess(const MemorySnapshot& node);

/// Whether an attempt with this budget may begin in `slot`, whose present use it replaces. A node with no
/// other slot always has room, so that no attempt waits for ever.
bool has_room(const MemorySnapshot& node, SlotId slot, Bytes budget);

/// The slots to kill so that use falls to the kill threshold once they, and those already dying, are reaped.
/// Slots over budget go first. Within each group, those that lose the least work go first.
std::vector<Victim> choose_victims(const MemorySnapshot& node);

}  // namespace packrun::node::guard
