#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "scheduler/placement/slots.h"

namespace packrun::scheduler {

/// Keeps small tasks from starving a large one. A queue that is overtaken for long gets a reservation on the
/// node that is expected to have room for it first. Other tasks may then use that room only if they are
/// expected to end before it is needed (ResourcePool::find). Each step has at most one reservation.
class Backfill {
 public:
  Backfill(const workflow::Workflow& workflow, const UsageEstimator& estimator, const TaskSizer& sizer,
           ResourcePool& pool, const ReadyQueues& queues, const Slots& slots)
      : estimator_(estimator),
        sizer_(sizer),
        pool_(pool),
        queues_(queues),
        slots_(slots),
        by_step_(workflow.steps.size()) {}

  /// The node on which the queue has a reservation, if it has one.
  std::optional<NodeId> node_for(const ReadyQueue& queue) const {
    const StepEntry& entry = by_step_[index_of(queue.step)];
    return entry.queue == &queue ? std::optional(entry.node) : std::nullopt;
  }
  /// Makes, moves or cancels the reservation of a queue whose first task has just fitted nowhere. A search
  /// that finds no node is not repeated until `ranked_at` changes.
  void review(const ReadyQueue& queue, std::optional<Instant> ranked_at, Instant now);
  void cancel(const ReadyQueue& queue);

 private:
  struct StepEntry {
    const ReadyQueue* queue = nullptr;  // Null if the step has no reservation.
    NodeId node{};
  };

  bool reserve(const ReadyQueue& queue, Instant now);
  /// When enough of the node's tasks are expected to have ended for the request to fit.
  Instant expected_start(NodeId node, const ResourceRequest& request, Instant now) const;

  const UsageEstimator& estimator_;
  const TaskSizer& sizer_;
  ResourcePool& pool_;
  const ReadyQueues& queues_;
  const Slots& slots_;
  std::vector<StepEntry> by_step_;
  std::unordered_map<const ReadyQueue*, std::optional<Instant>> found_no_node_at_;
};

}  // namespace packrun::scheduler
