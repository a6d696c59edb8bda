#pragma once

#include <algorithm>
#include <atomic>

#include "packrun/base/units.h"

namespace packrun::node {

/// The clock by which a node's tasks are timed. It stands still while they do: when their job is suspended,
/// and when they are paused. It lives in shared memory, where the agent keeps it and keepers read it.
///
/// It never runs far past the agent's next turn. So a keeper that wakes from a suspension before the agent
/// does still reads the right time.
class RunningClock {
 public:
  Instant now() const {
    // In this order, a reading that a suspension interrupts is held to the old limit.
    const Instant limit = limit_;
    const Duration stopped = stopped_;
    const Instant time = monotonic_now() - stopped;
    return limit == Instant{} ? time : std::min(time, limit);
  }

  /// The agent is to call this again by `next`. Until then, tasks run unless they `are_stopped`.
  void tick(Instant now, Instant next, bool are_stopped) {
    if (ticked_ != Instant{})
      stopped_ = stopped_.load() + (were_stopped_ ? now - ticked_ : standstill(due_, now, 1s));
    ticked_ = now;
    due_ = std::max(now, next);
    were_stopped_ = are_stopped;
    limit_ = (are_stopped ? now : due_ + kLateness) - stopped_.load();
  }

 private:
  /// How late the agent may be on a busy machine before the clock waits for it.
  static constexpr Duration kLateness = 300ms;

  std::atomic<Duration> stopped_;
  std::atomic<Instant> limit_;
  Instant ticked_, due_;
  bool were_stopped_ = false;
};

}  // namespace packrun::node
