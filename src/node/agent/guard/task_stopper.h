#pragma once

#include <set>

#include "node/agent/guard/file_meter.h"

namespace packrun::node {

/// Stops the guard's victims. A kill frees nothing of what a task keeps in files. So such a task is only
/// stopped, its keeper notes the files and lets it clean up, and the node's other tasks stand still for as
/// long as that leaves them no room.
class TaskStopper {
 public:
  TaskStopper(Bytes limit, const SharedState& shared, KeeperPool& pool, AgentSlots& slots,
              const FileMeter& files)
      : limit_(limit), shared_(shared), pool_(pool), slots_(slots), files_(files) {}

  /// Records the reason for the attempt's report. `free` is what the node has left.
  void stop(AgentSlot& slot, GuardKill reason, Bytes free);
  /// Call after each sample. `is_full` says that the node's use is past the kill threshold.
  void follow(Bytes free, bool is_full);

 private:
  void kill(AgentSlot& slot);
  void tell_keeper(AgentSlot& slot);

  Bytes limit_;
  const SharedState& shared_;
  KeeperPool& pool_;
  AgentSlots& slots_;
  const FileMeter& files_;
  std::set<pid_t> paused_;
};

}  // namespace packrun::node
