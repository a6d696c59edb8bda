#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "node/agent/keeper_pool.h"
#include "packrun/node/guard.h"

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
  /// The node as it was, if it neared its limit. The reason is worded when the attempt's files are known.
  std::optional<guard::MemorySnapshot> node;
  bool by_kernel = false;
  bool is_certain = false;  ///< No other launch can have had the kernel's victim.
  bool saw_sigkill = false;
  bool forbids_resume = false;
};

/// What the guard knows of a launch's files. Times are by the RunningClock.
struct SlotFiles {
  FilesResult latest;
  Instant asked_at;     ///< Of the latest MeasureFiles.
  Instant measured_at;  ///< When the one that `latest` answers was sent.
  bool awaits_reply = false;
  Bytes shmem;      ///< What its processes had mapped at the latest MeasureFiles.
  Duration cost{};  ///< Of all measurements in this attempt.
  std::vector<std::uint64_t> disputed;
  Bytes at_kill;
};

/// A stopped launch whose memory is free only once its files are removed.
struct FileRelease {
  Instant until;
  Bytes least_free;  ///< With less left on the node, its processes are killed at once.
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
  std::optional<LaunchNumber> killed;  ///< The launch that `guard_kill` is of.
  SlotFiles files;
  std::optional<FileRelease> release;

  bool is_dying() const { return !dying.empty() || release; }
  bool is_metered() const { return keeper != nullptr && keeper->meter; }
  /// When its attempt began, by the RunningClock. Zero between attempts.
  Instant began() const { return keeper != nullptr ? keeper->state.began.load() : Instant{}; }
  bool has_measured_files() const { return keeper != nullptr && files.latest.launch == keeper->sampled; }
  Bytes in_files() const { return has_measured_files() ? files.latest.in_memory : Bytes{}; }
};

using AgentSlots = std::map<SlotId, AgentSlot>;

}  // namespace packrun::node
