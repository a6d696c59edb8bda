#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "node/agent/keeper_pool.h"

namespace packrun::node {

/// The highest use that the guard has sampled in one launch.
struct SampledPeaks {
  Bytes memory;
  Bytes uncounted_file;
  Bytes gpu;
};

/// Why the guard killed a launch.
struct GuardKill {
  protocol::Ending ending = protocol::Ending::none;
  std::string reason;
  bool alone = false;
};

/// An attempt that its keeper has queued or is running.
struct SentAttempt {
  protocol::AttemptId attempt;
  std::optional<Bytes> max_memory;
};

/// The agent's record of a slot that has attempts or a persistent process.
struct AgentSlot {
  StepId step{};
  protocol::Reservation reservation;
  bool persistent = false;

  std::deque<order::Start> waiting;  ///< Held back until `setup` or a cleanup has ended.
  KeeperHandle* keeper = nullptr;
  std::vector<int> cpus;
  std::deque<SentAttempt> sent;                      ///< Sent to the keeper, and not yet ended or returned.
  std::optional<protocol::LogLocation> running_log;  ///< Set while the first of `sent` has begun.
  bool revoked = false;                              ///< No Start has followed the last Revoke.
  int pending_retires = 0;                           ///< Retire orders that the keeper has not answered.

  Bytes used;
  LaunchNumber sampled = 0;  ///< The launch that `used` is of.
  /// Kept by launch, since one may be sampled before the previous one is reported.
  std::map<LaunchNumber, SampledPeaks> peaks;
  std::vector<pid_t> dying;  ///< Processes that are killed but not yet reaped.
  GuardKill guard_kill;
};

using AgentSlots = std::map<SlotId, AgentSlot>;

}  // namespace packrun::node
