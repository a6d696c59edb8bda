#pragma once

#include <map>

#include "node/agent/agent_slot.h"
#include "node/memory/system_memory.h"

namespace packrun::node {

/// Has keepers look at their attempts' files while the machine's shared memory changes, or evicted pages are
/// read again. At other times that costs the keepers nothing.
class FileMeter {
 public:
  FileMeter(SystemMemory& system, const SharedState& shared, KeeperPool& pool, AgentSlots& slots);

  /// A writer is found only while it has its file open, so this is sooner than most samples.
  Instant due() const { return slots_.empty() ? Instant::max() : next_poll_; }
  void poll(Instant now);
  void poll_refaults();
  void on_result(AgentSlot& slot, const FilesResult& result);

  bool is_refaulting() const { return shared_.clock.now() < refaulted_at_ + 1s; }
  /// Whether the slot has files in memory, or may have made some since it was measured.
  bool may_have_files(const AgentSlot& slot) const;

 private:
  struct Claimant {
    pid_t keeper = 0;
    LaunchNumber launch = 0;
    bool operator==(const Claimant&) const = default;
  };

  SystemMemory& system_;
  const SharedState& shared_;
  KeeperPool& pool_;
  AgentSlots& slots_;
  Instant next_poll_;
  Bytes shmem_, refaulted_;
  Instant shmem_changed_at_, refaulted_at_;   // By the RunningClock.
  std::map<std::uint64_t, Claimant> claims_;  // By inode.
};

}  // namespace packrun::node
