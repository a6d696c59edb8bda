// Keeping room for a large task, so that small ones cannot starve it.
#include <algorithm>

#include "packrun/scheduler/scheduler.h"

namespace packrun::scheduler {

void Scheduler::review_holds(Instant now) {
  for (const auto& [lane, starts] : stuck_) {
    lane->overtaken += starts_ - starts;
    const ResourceRequest& ask = lane->request.ask;
    const StepState& state = steps_[index_of(lane->step)];
    const bool deserves = !holds_back(*lane) && (lane->urgent || lane->overtaken > busy_slots_);
    if (lane->hold && (holds_back(*lane) || !rooms_.is_held_for(*lane->hold, ask, now) ||
                       !rooms_.would_fit(*lane->hold, ask, rooms_.reserved(*lane->hold)))) {
      drop_hold(*lane);
    }
    if (deserves && !state.holds && lane->sought_hold_at != ranked_at_) take_hold(*lane, now);
  }
}

void Scheduler::take_hold(ReadyQueue& lane, Instant now) {
  const ResourceRequest& ask = lane.request.ask;
  Instant soonest = Instant::max();
  for (const NodeId node : rooms_.nearest_to_having(ask)) {
    if (const Instant when = expected_room(node, ask, now); when < soonest) {
      soonest = when;
      lane.hold = node;
    }
  }
  if (!lane.hold) {
    lane.sought_hold_at = ranked_at_;
    return;
  }
  rooms_.hold(*lane.hold, ask, std::max(soonest, now + std::chrono::milliseconds{250}));
  steps_[index_of(lane.step)].holds = true;
}

void Scheduler::drop_hold(ReadyQueue& lane) {
  if (const auto node = std::exchange(lane.hold, std::nullopt)) {
    rooms_.unhold(*node);
    steps_[index_of(lane.step)].holds = false;
  }
}

Instant Scheduler::expected_room(NodeId node, const ResourceRequest& ask, Instant now) const {
  std::vector<std::pair<Instant, const protocol::Reservation*>> ends;
  for (const SlotId id : nodes_[index_of(node)].slots) {
    const Slot& slot = slots_.at(id);
    Duration expected{};
    if (!slot.queue.empty()) {
      const TaskId task = slot.queue.front().id.task;
      expected =
          slot.declared_time.value_or(model_->duration(task.step, input_of(task)).value_or(Duration{}));
    }
    // One that is overdue, or that nothing is known of, is the further from its end the longer it has run.
    ends.emplace_back(std::max(slot.since + expected, now + (now - slot.since) / 4), &slot.reservation);
  }
  std::ranges::stable_sort(ends, {}, [](const auto& end) { return end.first; });
  Resources freed;
  Instant when = now;
  for (const auto& [end, held] : ends) {
    if (rooms_.would_fit(node, ask, freed)) break;
    freed = {freed.cpus + held->cpus, freed.memory + held->memory,
             freed.gpus + static_cast<int>(held->devices.size())};
    when = end;
  }
  return when;
}

}  // namespace packrun::scheduler
