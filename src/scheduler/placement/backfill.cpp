#include "scheduler/placement/backfill.h"

#include <algorithm>

namespace packrun::scheduler {

void Backfill::review(const ReadyQueue& queue, std::optional<Instant> ranked_at, Instant now) {
  const ResourceRequest& request = queue.request.resources;
  if (queues_.awaits_hint_test(queue)) return cancel(queue);
  if (const std::optional<NodeId> node = node_for(queue)) {
    if (pool_.has_backfill_reservation(*node, request, now) &&
        pool_.would_fit(*node, request, pool_.reserved(*node)))
      return;
    cancel(queue);
  }
  if (by_step_[index_of(queue.step)].queue != nullptr) return;
  if (!queue.priority.starved && queue.overtaken <= slots_.busy()) return;
  std::optional<Instant>& failed_at = found_no_node_at_[&queue];
  if (failed_at != ranked_at && !reserve(queue, now)) failed_at = ranked_at;
}

bool Backfill::reserve(const ReadyQueue& queue, Instant now) {
  const ResourceRequest& request = queue.request.resources;
  StepEntry& entry = by_step_[index_of(queue.step)];
  Instant soonest = Instant::max();
  for (const NodeId node : pool_.nearest_to_fitting(request)) {
    if (const Instant when = expected_start(node, request, now); when < soonest) {
      soonest = when;
      entry = {&queue, node};
    }
  }
  if (entry.queue == nullptr) return false;
  pool_.set_backfill_reservation(entry.node, request, std::max(soonest, now + 250ms));
  return true;
}

void Backfill::cancel(const ReadyQueue& queue) {
  if (const std::optional<NodeId> node = node_for(queue)) {
    pool_.cancel_backfill_reservation(*node);
    by_step_[index_of(queue.step)] = {};
  }
}

Instant Backfill::expected_start(NodeId node, const ResourceRequest& request, Instant now) const {
  std::vector<std::pair<Instant, Resources>> ends;
  for (const SlotId id : slots_.on_node(node)) {
    const Slot& slot = slots_.at(id);
    Duration expected{};
    if (!slot.attempts.empty()) {
      const TaskId task = slot.attempts.front().id.task;
      expected = slot.declared_time.value_or(
          estimator_.duration(task.step, sizer_.input(task)).value_or(Duration{}));
    }
    // A task that is overdue, or that nothing is known of, is the further from its end the longer it has run.
    ends.emplace_back(std::max(slot.since + expected, now + (now - slot.since) / 4),
                      slot.reservation.resources());
  }
  std::ranges::stable_sort(ends, {}, [](const auto& end) { return end.first; });
  Resources freed;
  Instant when = now;
  for (const auto& [end, resources] : ends) {
    if (pool_.would_fit(node, request, freed)) break;
    freed += resources;
    when = end;
  }
  return when;
}

}  // namespace packrun::scheduler
