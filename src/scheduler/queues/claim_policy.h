#pragma once

#include <cstdint>
#include <vector>

#include "scheduler/placement/backfill.h"
#include "scheduler/queues/task_intake.h"

namespace packrun::scheduler {

/// Chooses which tasks and counters to claim from other jobs, and which to give back. It claims what it can
/// start within a few seconds, so that no job sits on work that another could be running.
class ClaimPolicy {
 public:
  ClaimPolicy(const graph::TaskGraph& graph, const UsageEstimator& estimator, const ResourcePool& pool,
              const Deadline& deadline, LimitCounters& counters, ReadyQueues& queues, TaskIntake& intake,
              const Slots& slots, const Backfill& backfill)
      : graph_(graph),
        estimator_(estimator),
        pool_(pool),
        deadline_(deadline),
        counters_(counters),
        queues_(queues),
        intake_(intake),
        slots_(slots),
        backfill_(backfill) {}

  // As Scheduler has them. `may_start` is false while no task may start.
  ClaimSet begin_sharing();
  void claim_everything();
  ClaimSet tasks_to_claim(bool may_start, const std::vector<int>& available, int jobs, Instant now);
  ClaimSet tasks_to_release(bool may_start, Instant now);

 private:
  const workflow::Step& step_of(const ReadyQueue& queue) const {
    return graph_.catalog().workflow().step(queue.step);
  }
  void claim_from_queues(ClaimSet& claim, const std::vector<int>& available, int jobs, Instant now);
  std::int64_t claims_ahead(const ReadyQueue& queue, std::int64_t slots, int jobs) const;

  const graph::TaskGraph& graph_;
  const UsageEstimator& estimator_;
  const ResourcePool& pool_;
  const Deadline& deadline_;
  LimitCounters& counters_;
  ReadyQueues& queues_;
  TaskIntake& intake_;
  const Slots& slots_;
  const Backfill& backfill_;
};

}  // namespace packrun::scheduler
