#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstdint>

#include "packrun/base/units.h"

// Memory that a rank shares with its keepers, for what must be known at once and without waking anyone.
namespace packrun::node {

/// Counts the commands that one keeper has started, from 1.
using Launch = std::uint64_t;

/// One keeper's part of the board.
struct alignas(64) Cell {
  std::atomic<pid_t> pid;
  std::atomic<Launch> launch;
  /// The guard writes a launch here before it kills any of its processes.
  std::atomic<Launch> evicted;
  std::atomic<Instant> began;     ///< The running attempt's start. Zero between attempts.
  std::atomic<Bytes> max_memory;  ///< Zero for none.
};

/// Starts as all zeros.
struct Board {
  std::atomic<Instant> lease_end;  ///< Zero for never.
  std::atomic<int> signal;         ///< The first stop signal that reached the rank or a keeper.
  std::atomic<Instant> signalled_at;
  std::atomic<std::uint64_t> packed_size;  ///< Of the node's packed log, with all places handed out.
  std::atomic<std::size_t> unsynced;       ///< Attempts that wait for the Saver.
  std::array<Cell, 16384> cells;

  bool lapsed(Instant now) const {
    const Instant end = lease_end;
    return end != Instant{} && now >= end;
  }

  /// Safe in a signal handler.
  void note_signal(int number) {
    Instant never{};
    if (signalled_at.compare_exchange_strong(never, monotonic_now())) signal = number;
  }
};

static_assert(std::atomic<Instant>::is_always_lock_free && std::atomic<Bytes>::is_always_lock_free);

/// A scheduler signals tasks and ranks in any order, so an exit is trusted only after this long.
constexpr Duration kConfirmation = std::chrono::milliseconds(250);
constexpr const char* kLeaseLapsed = "its node heard nothing from the master for too long";
/// How long `finally` may take once the run is stopping.
constexpr Duration kCleanupPatience = std::chrono::seconds(10);

}  // namespace packrun::node
