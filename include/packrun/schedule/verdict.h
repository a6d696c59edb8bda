#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "packrun/schedule/messages.h"
#include "packrun/schedule/model.h"

namespace packrun {

/// What becomes of a task after an attempt.
enum class Fate : std::uint8_t { done, failed, again };

/// An attempt that has begun. `ended` and `fate` count only once it is settled.
struct Attempt {
  AttemptId id;
  NodeId node{};
  Reservation reservation;
  std::uint32_t generation = 0;
  Hash parents = 0;
  WallTime began;
  report::Ended ended;
  Fate fate = Fate::again;
};

/// What a task's unfinished attempts mean for its next. Most tasks have none.
struct Past {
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
struct Bounds {
  int retries = 0;
  std::optional<Bytes> max_memory;
  Bytes node_memory;     ///< Of the node that it ran on.
  Bytes largest_memory;  ///< Of any node that could run it.
  Bytes device_memory;   ///< Of the largest device.
  Bytes raised;          ///< What the model would give it after a stop for memory.
};

struct Verdict {
  Fate fate = Fate::again;
  std::string reason;  ///< Replaces the node's, unless empty.
};

/// Decides what follows an attempt, and updates `past`. Budgets only ever grow and every other path uses
/// a retry or needs an outside cause, so no task loops.
Verdict judge(const Reservation& had, const report::Ended& ended, const Bounds& bounds, Past& past);

}  // namespace packrun
