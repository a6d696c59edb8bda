#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "packrun/protocol/messages.h"
#include "packrun/scheduler/usage_estimator.h"

namespace packrun::scheduler {

/// What becomes of a task after an attempt.
enum class Disposition : std::uint8_t { done, failed, requeue };

/// An attempt that has begun. `ended` and `fate` count only once it is settled.
struct Attempt {
  protocol::AttemptId id;
  NodeId node{};
  protocol::Reservation reservation;
  std::uint32_t generation = 0;
  Hash parents = 0;
  WallTime began;
  report::Ended ended;
  Disposition disposition = Disposition::requeue;
};

/// What a task's unfinished attempts mean for its next. Most tasks have none.
struct RetryState {
  int failures = 0;
  int crowded_out = 0;
  bool had_more_room = false;  ///< It has had its extra attempt after a failed allocation.
  Bytes least_memory;
  Bytes least_gpu_memory;
  bool gpu_alone = false;
  Duration longest{};  ///< Of the attempts that were cut short.
  Duration spent{};    ///< By all of those together.
  bool interrupted = false;
};

/// What bounds a task's next attempt.
struct RetryLimits {
  int retries = 0;
  std::optional<Bytes> max_memory;
  Bytes node_memory;     ///< Of the node that it ran on.
  Bytes largest_memory;  ///< Of any node that could run it.
  Bytes device_memory;   ///< Of the largest device.
  Bytes raised;          ///< What the model would give it after a stop for memory.
};

struct RetryDecision {
  Disposition disposition = Disposition::requeue;
  std::string reason;  ///< Replaces the node's, unless empty.
};

/// Decides what follows an attempt, and updates `past`. Budgets only ever grow and every other path uses
/// a retry or needs an outside cause, so no task loops.
RetryDecision decide_retry(const protocol::Reservation& had, const report::Ended& ended,
                           const RetryLimits& bounds, RetryState& past);

}  // namespace packrun::scheduler
