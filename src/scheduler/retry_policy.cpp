#include "packrun/scheduler/retry_policy.h"

#include <fmt/core.h>

#include <algorithm>

namespace packrun::scheduler {
namespace {

/// A task that is crowded out this often asks for more, which in the end leaves it alone on a node.
constexpr int kMostCrowdings = 5;

Bytes ceiling(const RetryLimits& bounds) {
  return std::min(bounds.largest_memory, bounds.max_memory.value_or(bounds.largest_memory));
}

RetryDecision own_failure(const RetryLimits& bounds, RetryState& past) {
  past.interrupted = false;
  past.spent = past.longest = {};
  return {++past.failures > bounds.retries ? Disposition::failed : Disposition::requeue};
}

void note_cut_short(const report::Ended& ended, RetryState& past) {
  past.interrupted = true;
  past.spent += ended.elapsed;
  past.longest = std::max(past.longest, ended.elapsed);
}

RetryDecision after_memory_stop(const protocol::Reservation& had, const report::Ended& ended,
                                const RetryLimits& bounds, RetryState& past) {
  // Nodes of one kind differ by a few pages.
  const bool on_largest = bounds.node_memory >= bounds.largest_memory.scaled(0.98);
  const Bytes wanted = std::max(bounds.raised, ended.alone ? bounds.node_memory + mib(1) : Bytes{});
  const Bytes next = std::min(wanted, ceiling(bounds));
  if (next > had.memory && !(ended.alone && on_largest)) {
    past.least_memory = next;
    return {Disposition::requeue,
            fmt::format("stopped for memory at {} with a budget of {}; queued again with {}",
                        to_string(ended.peak), to_string(had.memory), to_string(next))};
  }
  if (ceiling(bounds) < bounds.largest_memory) {
    return {Disposition::failed,
            fmt::format("stopped for memory at {}, and max_memory allows no more than {}",
                        to_string(ended.peak), to_string(ceiling(bounds)))};
  }
  std::string reason = fmt::format(
      "needs more than the largest node has: it was stopped at {}, and that node has {} for tasks",
      to_string(ended.peak), to_string(bounds.largest_memory));
  // The figures then explain nothing, and the node knows what took the rest.
  if (ended.peak < bounds.largest_memory.scaled(0.9) && !ended.reason.empty()) reason += "; " + ended.reason;
  return {Disposition::failed, reason};
}

RetryDecision after_failed_allocation(const protocol::Reservation& had, const report::Ended& ended,
                                      const RetryLimits& bounds, RetryState& past) {
  const Bytes next = std::min(std::max(bounds.raised, had.memory * 2), ceiling(bounds));
  if (past.had_more_room || next <= had.memory) return own_failure(bounds, past);
  past.had_more_room = true;
  past.least_memory = next;
  return {Disposition::requeue, fmt::format("{}; queued again with {}", ended.reason, to_string(next))};
}

RetryDecision after_device_ran_out(const protocol::Reservation& had, const report::Ended& ended,
                                   const RetryLimits& bounds, RetryState& past) {
  if (had.gpu_memory == Bytes{}) return own_failure(bounds, past);
  past.least_gpu_memory = std::max(had.gpu_memory, ended.gpu_peak) * 2;
  past.gpu_alone = past.least_gpu_memory >= bounds.device_memory;
  return {
      Disposition::requeue,
      fmt::format("{}; queued again with {}", ended.reason,
                  past.gpu_alone ? "a GPU to itself" : to_string(past.least_gpu_memory) + " of GPU memory")};
}

}  // namespace

RetryDecision decide_retry(const protocol::Reservation& had, const report::Ended& ended,
                           const RetryLimits& bounds, RetryState& past) {
  switch (ended.ending) {
    case protocol::Ending::done:
      return {Disposition::done};
    case protocol::Ending::failed:
    case protocol::Ending::timed_out:
    case protocol::Ending::over_max_memory:
      return own_failure(bounds, past);
    case protocol::Ending::crowded_out:
      note_cut_short(ended, past);
      if (++past.crowded_out < kMostCrowdings) return {};
      past.crowded_out = 0;
      return after_memory_stop(had, ended, bounds, past);
    case protocol::Ending::memory_stop:
      note_cut_short(ended, past);
      return after_memory_stop(had, ended, bounds, past);
    case protocol::Ending::allocation_failed:
      return after_failed_allocation(had, ended, bounds, past);
    case protocol::Ending::gpu_memory_failed:
      return after_device_ran_out(had, ended, bounds, past);
    case protocol::Ending::none:
    case protocol::Ending::interrupted:
    case protocol::Ending::lost:
      break;
  }
  note_cut_short(ended, past);
  return {};
}

}  // namespace packrun::scheduler
