#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "packrun/scheduler/deadline.h"
#include "packrun/scheduler/resource_pool.h"

namespace packrun::scheduler {

/// What one task would be started with now.
struct TaskRequest {
  ResourceRequest ask;
  bool exact = false;  ///< Its memory is declared or was raised for it, so no other figure will do.
  /// Its memory is an untested hint, and takes more of the job than its CPUs do.
  bool costly_guess = false;
  DurationForecast forecast;
  std::optional<Duration> timeout;
  std::optional<Bytes> max_memory;
};

/// Ready tasks of one step that ask for about the same. Only the first is ever looked at, so the cost of
/// a decision does not grow with the queue. Entries go stale in place and are dropped on reaching the front.
struct ReadyQueue {
  StepId step{};
  std::deque<std::uint32_t> tasks;
  std::deque<std::uint32_t> unclaimed;  ///< Must be claimed from the other jobs first.

  TaskRequest request;  ///< Of `request_for`, at `model_version`.
  std::optional<std::uint32_t> request_for;
  std::uint64_t model_version = 0;
  bool special = false;
  bool uniform = false;  ///< All its tasks make the same request.

  ResourceRequest refused;  ///< Fitted nowhere at `refused_at`.
  ResourcePool::Epoch refused_at = 0;
  std::int64_t overtaken = 0;   ///< Starts from later lanes since its own last.
  std::int64_t last_start = 0;  ///< The count of all starts, at its own last.
  std::optional<NodeId> hold;
  std::optional<Instant> sought_hold_at;  ///< The ranking during which no node could be held.
  Instant active_at;                      ///< When it last started a task or wished for some.

  std::int64_t slots = 0;
  std::vector<SlotId> hungry;  ///< Its slots whose queues are running low.

  /// Compared in order, highest first.
  std::array<double, 7> rank{};
  std::size_t width_class = 0;  ///< How often the job must be halved to come to what its tasks take.
  bool urgent = false;
  bool listed = false;
};

/// The lanes that hold tasks, in the order in which they get to choose.
class ReadyQueues {
 public:
  /// What sets a task apart from the others of its step.
  struct Traits {
    int cpus = 0;
    int gpus = 0;
    Bytes memory;
    Bytes gpu_memory;
    Bytes input;
    Duration time{};
    bool special = false;  ///< It has a past, and goes before those that have none.
  };

  ReadyQueue& lane_for(StepId step, const Traits& traits);
  /// Call after adding a task to the lane.
  void list(ReadyQueue& lane, std::int64_t starts);
  const std::vector<ReadyQueue*>& listed() const { return listed_; }
  /// The ranks are out of date.
  void unsort() { unsorted_ = true; }
  /// Whether that was said, or a lane was listed, since the last sort().
  bool unsorted() const { return unsorted_; }
  void sort();
  void unlist_empty();

 private:
  std::map<std::array<std::int64_t, 8>, ReadyQueue> lanes_;
  std::vector<ReadyQueue*> listed_;
  bool unsorted_ = false;
};

}  // namespace packrun::scheduler
