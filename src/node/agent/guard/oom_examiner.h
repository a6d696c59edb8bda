#pragma once

#include "node/agent/guard/task_stopper.h"
#include "packrun/node/capacity.h"

namespace packrun::node {

/// Follows the kernel's count of OOM kills, and stops every attempt that may have lost a process to one.
/// A keeper reports no command as ended while the count is ahead of SharedState::examined_oom_kills.
class OomExaminer {
 public:
  OomExaminer(const Capacity& capacity, SharedState& shared, AgentSlots& slots, TaskStopper& stopper,
              std::vector<protocol::Report>& reports);

  /// Warns if one kill would end the run.
  void begin();
  /// Call after a sample that began at `sampled_at`. If the count has risen, sample again and call examine().
  bool count_has_risen(Instant sampled_at, Bytes free);
  void examine(Bytes free);

  /// As in guard::MemorySnapshot.
  Bytes extra_margin() const { return extra_margin_; }

 private:
  const Capacity& capacity_;
  SharedState& shared_;
  AgentSlots& slots_;
  TaskStopper& stopper_;
  std::vector<protocol::Report>& reports_;
  ProcFile counter_;
  std::int64_t kills_;
  Instant quiet_at_ = monotonic_now();  // The start of the latest sample that no kill came before.
  Bytes free_when_quiet_;
  Bytes extra_margin_;
};

}  // namespace packrun::node
