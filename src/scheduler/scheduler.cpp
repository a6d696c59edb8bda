#include "packrun/scheduler/scheduler.h"

#include <fmt/core.h>

#include <algorithm>

#include "packrun/base/error.h"
#include "packrun/base/overloaded.h"

namespace packrun::scheduler {
namespace {

using namespace std::chrono_literals;

/// An attempt that runs this long is put on record, and the tasks queued behind it are taken back.
constexpr Duration kMoments = 100ms;

}  // namespace

Scheduler::Scheduler(graph::TaskGraph& graph, UsageEstimator& model, SchedulerSettings settings)
    : graph_(&graph),
      model_(&model),
      settings_(std::move(settings)),
      needs_(graph.catalog()),
      rooms_(settings_.nodes),
      suspects_(rooms_.size()),
      steps_(graph.catalog().steps().size()),
      nodes_(rooms_.size()),
      counters_used_(workflow().limits.size()),
      unready_nodes_(static_cast<std::int64_t>(rooms_.size())) {
  for (const workflow::Limit& limit : workflow().limits) counters_held_.push_back(limit.count);
  for (std::size_t i = 0; i < workflow().steps.size(); ++i) {
    if (workflow().steps[i].command.persistent) persistent_.push_back(id_at<StepId>(i));
  }
  add(graph.catalog().ranges());
}

std::optional<Instant> Scheduler::advance(Instant now) {
  wake_.reset();
  warn_of_deadline(now);
  do {
    follow_graph();
    issue_readings();
    dispatch(now);
  } while (give_up_waiting());
  watch_slots(now);
  return wake_;
}

bool Scheduler::is_quiet() const {
  if (busy_slots_ > 0 || unsettled_ > 0) return false;
  if (draining_ || hit_max_failures()) return true;
  for (std::size_t i = workflow().steps.size(); i < steps_.size(); ++i) {
    if (graph_->count(id_at<StepId>(i), graph::TaskPhase::running) > 0) return false;
  }
  return preparing_ == 0;
}

bool Scheduler::idle() const { return is_quiet() && retiring_ == 0 && !startable_; }

void Scheduler::wake_at(Instant when) { wake_ = std::min(wake_.value_or(when), when); }

void Scheduler::handle(NodeId node, protocol::Report&& report, Instant now) {
  if (nodes_[index_of(node)].lost) return;
  std::visit(Overloaded{[&](const report::Ready& ready) { on_ready(node, ready); },
                        [&](report::Began& began) { on_began(std::move(began), now); },
                        [&](report::Ended& ended) { on_ended(std::move(ended), now); },
                        [&](const report::Confirmed& confirmed) { on_confirmed(node, confirmed); },
                        [&](const report::Returned& returned) { on_returned(returned, now); },
                        [&](const report::Retired& retired) { on_retired(retired.slot); },
                        [&](const report::Usage& usage) { on_usage(node, usage, now); },
                        [&](const report::Signalled& signalled) { on_signalled(node, signalled.signal); },
                        [](const report::Notice&) {}, [](const report::Finished&) {}},
             report);
}

void Scheduler::on_ready(NodeId node, const report::Ready& ready) {
  NodeState& state = nodes_[index_of(node)];
  if (std::exchange(state.ready, true)) return;
  --unready_nodes_;
  if (!ready.error.empty()) {
    state.set_aside = true;
    rooms_.exclude(node);
    actions_.drained_nodes.emplace_back(node, ready.error);
  }
  refresh(node);
}

void Scheduler::refresh(NodeId node) {
  const NodeState& state = nodes_[index_of(node)];
  rooms_.set_open(
      node, state.ready && !state.silent && !state.refused && !state.signalled && !suspects_.on_trial(node));
}

void Scheduler::set_silent(NodeId node, bool silent) {
  nodes_[index_of(node)].silent = silent;
  refresh(node);
}

Scheduler::Slot* Scheduler::slot_at(SlotId id, protocol::AttemptId first) {
  Slot* const found = slots_.find(id);
  if (found == nullptr || found->queue.empty()) return nullptr;
  return found->queue.front().id == first ? found : nullptr;
}

Attempt Scheduler::attempt_in(const Slot& slot) const {
  const Queued& first = slot.queue.front();
  return {.id = first.id,
          .node = slot.node,
          .reservation = slot.reservation,
          .generation = first.generation,
          .parents = first.parents,
          .began = slot.began,
          .ended = {.log = slot.log}};
}

void Scheduler::on_began(report::Began&& began, Instant now) {
  Slot* slot = slot_at(began.slot, began.attempt);
  if (slot == nullptr || std::exchange(slot->has_begun, true)) return;
  slot->since = now;
  slot->began = began.at;
  slot->log = std::move(began.log);
  watch(began.slot, *slot);
  StepState& state = steps_[index_of(began.attempt.task.step)];
  if (std::exchange(state.starting, false)) state.last_start = now;
}

void Scheduler::on_ended(report::Ended&& ended, Instant now) {
  const SlotId id = ended.slot;
  Slot* slot = slot_at(id, ended.attempt);
  if (slot == nullptr) return;
  Attempt attempt = attempt_in(*slot);
  attempt.ended = std::move(ended);
  slot->queue.erase(slot->queue.begin());
  slot->has_begun = slot->announced = false;
  ++unsettled_;

  NodeState& node = nodes_[index_of(slot->node)];
  if (node.signalled) {
    void_attempt(std::move(attempt), protocol::Ending::interrupted, "the run was stopped");
  } else {
    learn(attempt);
    if (attempt.ended.ending == protocol::Ending::done) {
      graph_->succeed(attempt.id.task, stamp(attempt));
    } else if (is_last_failure(attempt)) {
      attempt.disposition = Disposition::failed;
      ++unsettled_failures_;
    }
    // What is queued behind a task that outgrew the slot would outgrow it too.
    if (attempt.ended.ending == protocol::Ending::memory_stop) revoke(id, *slot);
    node.unconfirmed.push_back(std::move(attempt));
  }
  after_shrink(id, *slot, now);
}

void Scheduler::on_returned(const report::Returned& returned, Instant now) {
  Slot* const found = slots_.find(returned.slot);
  if (found == nullptr) return;
  Slot& slot = *found;
  const auto queued = std::find_if(slot.queue.begin(), slot.queue.end(),
                                   [&](const Queued& each) { return each.id == returned.attempt; });
  if (queued == slot.queue.end() || (queued == slot.queue.begin() && slot.has_begun)) return;
  slot.queue.erase(queued);
  const TaskId task = returned.attempt.task;
  --tasks_[task].attempts;
  steps_[index_of(task.step)].starting = false;
  graph_->requeue(task);
  if (!slot.revoked && !slot.closing) {
    nodes_[index_of(slot.node)].refused = true;
    refresh(slot.node);
  }
  after_shrink(returned.slot, slot, now);
}

void Scheduler::on_retired(SlotId id) {
  Slot* const found = slots_.find(id);
  if (found != nullptr && found->retired) close_slot(id);
}

void Scheduler::on_usage(NodeId node, const report::Usage& usage, Instant now) {
  NodeState& state = nodes_[index_of(node)];
  // An empty node takes any task that fits it, or memory that belongs to no task would hang the run.
  rooms_.set_excess(node, state.slots.empty() ? Bytes{} : usage.excess);
  if (std::exchange(state.refused, false)) refresh(node);
  for (const report::SlotUsage& each : usage.slots) {
    Slot* const found = slots_.find(each.slot);
    if (found == nullptr || !found->has_begun) continue;
    const Slot& slot = *found;
    const TaskId task = slot.queue.front().id.task;
    model_->observe(task.step, {.input = input_of(task),
                                .budget = slot.reservation.memory,
                                .peak = each.peak,
                                .elapsed = now - slot.since});
  }
}

void Scheduler::after_shrink(SlotId id, Slot& slot, Instant now) {
  if (!slot.queue.empty()) {
    if (!slot.hungry && !slot.revoked && slot.queue.size() <= 1 + queue_depth(*slot.lane) / 2) {
      slot.hungry = true;
      slot.lane->hungry.push_back(id);
    }
    return;
  }
  --busy_slots_;
  if (!step(slot.lane->step).command.persistent) return close_slot(id);
  slot.revoked = false;
  slot.since = now;
  steps_[index_of(slot.lane->step)].idle.push_back(id);
  if (slot.closing || !rooms_.may_stay(slot.node, slot.ask)) retire(id);
}

void Scheduler::close_slot(SlotId id) {
  const Slot& slot = slots_.at(id);
  for (const workflow::CounterUse& use : step(slot.lane->step).uses) counters_used_[use.limit] -= use.count;
  --slot.lane->slots;
  if (slot.retired) --retiring_;
  if (slot.costly_guess && --steps_[index_of(slot.lane->step)].guesses == 0) lanes_.unsort();
  rooms_.release(slot.node, slot.reservation);
  std::vector<SlotId>& there = nodes_[index_of(slot.node)].slots;
  there.erase(std::find(there.begin(), there.end(), id));
  if (there.empty()) rooms_.set_excess(slot.node, {});
  slots_.erase(id);
}

void Scheduler::retire(SlotId id) {
  Slot& slot = slots_.at(id);
  if (std::exchange(slot.retired, true)) return;
  slot.closing = true;
  ++retiring_;
  std::erase(steps_[index_of(slot.lane->step)].idle, id);
  order(slot.node, order::Retire{id});
}

void Scheduler::revoke(SlotId id, Slot& slot) {
  if (slot.queue.size() > (slot.has_begun ? 1U : 0U) && !std::exchange(slot.revoked, true)) {
    order(slot.node, order::Revoke{id});
  }
}

void Scheduler::stop_slot(SlotId id, Slot& slot, Duration grace) {
  if (slot.queue.empty()) return retire(id);
  slot.closing = true;
  order(slot.node, order::Stop{id, grace});
}

void Scheduler::watch(SlotId id, Slot& slot) {
  if (!std::exchange(slot.watched, true)) watched_.push_back(id);
}

void Scheduler::watch_slots(Instant now) {
  if (!watched_at_ || now >= *watched_at_ + kMoments / 2) {
    watched_at_ = now;
    std::erase_if(watched_, [&](SlotId id) {
      Slot* const found = slots_.find(id);
      if (found == nullptr) return true;
      Slot& slot = *found;
      if (slot.has_begun) {
        if (now < slot.since + kMoments) return false;
        if (!std::exchange(slot.announced, true)) actions_.begun.push_back(attempt_in(slot));
        revoke(id, slot);
      }
      slot.watched = false;
      return true;
    });
  }
  if (!watched_.empty()) wake_at(*watched_at_ + kMoments);
}

void Scheduler::lose(NodeId node, protocol::Ending ending, const std::string& reason, Instant now) {
  NodeState& state = nodes_[index_of(node)];
  if (std::exchange(state.lost, true)) return;
  if (!std::exchange(state.ready, true)) --unready_nodes_;
  rooms_.exclude(node);
  for (Attempt& attempt : std::exchange(state.unconfirmed, {})) {
    void_attempt(std::move(attempt), ending, reason);
  }
  for (const SlotId id : std::vector(state.slots)) {
    Slot& slot = slots_.at(id);
    StepState& owner = steps_[index_of(slot.lane->step)];
    if (!slot.queue.empty()) --busy_slots_;
    if (slot.has_begun) {
      Attempt attempt = attempt_in(slot);
      attempt.ended.elapsed = now - slot.since;
      slot.queue.erase(slot.queue.begin());
      ++unsettled_;
      void_attempt(std::move(attempt), ending, reason);
    } else if (!slot.queue.empty()) {
      owner.starting = false;
    }
    for (const Queued& queued : slot.queue) graph_->requeue(queued.id.task);
    std::erase(owner.idle, id);
    close_slot(id);
  }
}

void Scheduler::set_time_left(Instant now, Duration left, Duration limit) {
  deadline_.set(now, left, limit);
  next_warning_ = now;
  for (std::size_t i = 0; i < workflow().steps.size(); ++i) {
    StepState& state = steps_[i];
    state.warned = state.late_fits_a_job = false;
    state.latest = {};
    for (const std::uint32_t index : std::exchange(state.late, {})) {
      const TaskId task{id_at<StepId>(i), index};
      if (tasks_[task].place == Place::parked && graph_->phase(task) == graph::TaskPhase::ready)
        enqueue(task);
    }
  }
}

void Scheduler::warn_of_deadline(Instant now) {
  if (next_warning_ && now >= *next_warning_) {
    next_warning_.reset();
    std::vector<bool> due(workflow().steps.size());
    for (std::size_t i = 0; i < due.size(); ++i) {
      const Instant when = deadline_.warning(workflow().steps[i].command);
      if (when > now) next_warning_ = std::min(next_warning_.value_or(when), when);
      due[i] = when <= now && !std::exchange(steps_[i].warned, true);
    }
    for (const SlotId id : slots_.ids()) {
      Slot& slot = slots_.at(id);
      if (due[index_of(slot.lane->step)]) stop_slot(id, slot, deadline_.grace(step(slot.lane->step).command));
    }
  }
  if (next_warning_) wake_at(*next_warning_);
}

void Scheduler::drain() {
  draining_ = true;
  for (const SlotId id : slots_.ids()) revoke(id, slots_.at(id));
}

void Scheduler::stop(Duration longest_grace) {
  draining_ = true;
  for (const SlotId id : slots_.ids()) {
    Slot& slot = slots_.at(id);
    stop_slot(id, slot, std::min(longest_grace, deadline_.grace(step(slot.lane->step).command)));
  }
}

Duration Scheduler::longest_grace() const {
  Duration longest{};
  for (const SlotId id : slots_.ids()) {
    const Slot& slot = slots_.at(id);
    longest = std::max(longest, deadline_.grace(step(slot.lane->step).command));
  }
  return longest;
}

bool Scheduler::hit_max_failures() const {
  return workflow().max_failures && failures_ + unsettled_failures_ >= *workflow().max_failures;
}

}  // namespace packrun::scheduler
