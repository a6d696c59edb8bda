#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "packrun/base/units.h"

namespace packrun {

/// How far one step is, across all jobs.
struct StepBacklog {
  std::int64_t waiting = 0;  ///< For other tasks.
  std::int64_t ready = 0;    ///< Could start now, given room.
  std::int64_t running = 0;  ///< Here, or claimed by another job.
  std::int64_t done = 0;
  std::int64_t failed = 0;
  std::int64_t blocked = 0;
  Resources typical;                 ///< What its next task would ask for.
  std::optional<Duration> duration;  ///< Declared or learned.
  /// Readings of its item sets that are still to come. Each stands for one task or more.
  std::int64_t unlisted = 0;

  std::int64_t remaining() const { return waiting + ready + running + unlisted; }
};

/// By StepId.
using Backlog = std::vector<StepBacklog>;

}  // namespace packrun
