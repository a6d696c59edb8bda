#include "packrun/scheduler/ready_queues.h"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace packrun::scheduler {
namespace {

int bucket(std::int64_t value, int per_doubling) {
  return value <= 0 ? -1 : static_cast<int>(std::log2(static_cast<double>(value)) * per_doubling);
}

}  // namespace

ReadyQueue& ReadyQueues::lane_for(StepId step, const Traits& traits) {
  // The room that a task leaves is sure to suit the next only if they are of one size. But each lane
  // costs time at every decision, so past a few, sizes that are near each other share one.
  constexpr std::size_t kMostExact = 128;
  std::array<std::int64_t, 8> key{static_cast<int>(step),
                                  traits.cpus,
                                  traits.gpus,
                                  bucket(traits.gpu_memory.count(), 4),
                                  bucket(traits.input.count(), 2),
                                  bucket(traits.time.count(), 2),
                                  traits.special ? 1 : 0,
                                  traits.memory.count()};
  if (traits.special || (lanes_.size() >= kMostExact && !lanes_.contains(key))) {
    key.back() = bucket(traits.memory.count(), 4);
  }
  ReadyQueue& lane = lanes_[key];
  lane.step = step;
  lane.special = traits.special;
  return lane;
}

void ReadyQueues::list(ReadyQueue& lane, std::int64_t starts) {
  if (std::exchange(lane.listed, true)) return;
  lane.last_start = starts;
  lane.overtaken = 0;
  listed_.push_back(&lane);
  unsorted_ = true;
}

void ReadyQueues::sort() {
  std::stable_sort(listed_.begin(), listed_.end(), [](const ReadyQueue* a, const ReadyQueue* b) {
    return std::tie(a->urgent, a->rank, b->step) > std::tie(b->urgent, b->rank, a->step);
  });
  unsorted_ = false;
}

void ReadyQueues::unlist_empty() {
  std::erase_if(listed_, [](ReadyQueue* lane) {
    lane->listed = !lane->tasks.empty() || !lane->unclaimed.empty() || lane->hold;
    return !lane->listed;
  });
}

}  // namespace packrun::scheduler
