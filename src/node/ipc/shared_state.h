#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstdint>

#include "node/ipc/running_clock.h"
#include "packrun/base/units.h"

// The memory that the agent shares with its keepers, for facts that must show at once, with no wake-up.
namespace packrun::node {

/// Counts the commands that one keeper has started, from 1.
using LaunchNumber = std::uint64_t;

/// One keeper's part of the shared memory. The keeper writes all but `killed_by_guard` and `may_clean_up`.
struct alignas(64) KeeperState {
  std::atomic<pid_t> pid;
  std::atomic<LaunchNumber> launch;
  /// The guard writes a launch here before it kills any of its processes.
  std::atomic<LaunchNumber> killed_by_guard;
  std::atomic<bool>
      may_clean_up;  ///< The guard has only stopped the processes, and there is room for them to exit.
  /// Set while a command that has ended waits for an OOM kill to be examined: the peak of its largest
  /// process.
  std::atomic<Bytes> ended_peak;
  std::atomic<bool> ended_by_sigkill;
  std::atomic<Instant> began;  ///< The running attempt's start, by the RunningClock. Zero between attempts.
  std::atomic<Bytes> max_memory;  ///< The running attempt's limit. Zero for none.
  std::atomic<bool> is_leaving;   ///< It exits by itself, and begins no further attempt.
};

/// The shared mapping itself. It starts as all zeros.
struct SharedState {
  std::atomic<Instant> lease_end;  ///< When the lease lapses. Zero for never.
  RunningClock clock;
  /// Slurm stops tasks with SIGTSTP two seconds before it stops packrun. This is when that wait is surely
  /// over.
  std::atomic<Instant> suspending_until;
  std::atomic<int> signal;  ///< The first stop signal that reached the rank or a keeper.
  std::atomic<Instant> signalled_at;
  std::atomic<std::uint64_t> packed_size;  ///< The bytes of the node's packed log that are allotted.
  std::atomic<std::size_t> unsynced;       ///< Attempts that wait for the OutputSyncer.
  /// The kernel's count of OOM kills, as far as the guard has stopped all that they may have hit.
  std::atomic<std::int64_t> examined_oom_kills;
  std::array<KeeperState, 16384> keepers;

  bool lease_lapsed(Instant now) const {
    const Instant end = lease_end;
    return end != Instant{} && now >= end;
  }

  /// Records the first stop signal. It is async-signal-safe.
  void note_signal(int number) {
    Instant never{};
    if (signalled_at.compare_exchange_strong(never, monotonic_now())) signal = number;
  }
};

static_assert(std::atomic<Instant>::is_always_lock_free && std::atomic<Bytes>::is_always_lock_free);

/// A scheduler signals tasks and ranks in any order, so an exit is trusted only after this long.
constexpr Duration kConfirmationDelay = 250ms;
/// How long `finally` may take once the run is stopping.
constexpr Duration kFinallyTimeout = 10s;

/// How long a task that the guard has stopped may take to remove its files from /dev/shm.
constexpr Duration kCleanUpTime = 2s;

}  // namespace packrun::node
