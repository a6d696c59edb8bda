#include "packrun/scheduler/scheduler.h"

#include <unordered_set>

#include "packrun/base/overloaded.h"
#include "packrun/base/ranges.h"
#include "scheduler/components.h"

namespace packrun::scheduler {
namespace {

bool reached_max_failures(const Components& s) {
  return s.workflow.max_failures &&
         s.retry_policy.failures() + s.results.expected_failures() >= *s.workflow.max_failures;
}

StartMode start_mode(const Components& s) {
  if (s.stopped_starting || reached_max_failures(s)) return StartMode::ended;
  return s.paused ? StartMode::paused : StartMode::allowed;
}

/// True if no attempt, preparation, check or expansion is under way that could make more tasks ready.
bool is_quiet(const Components& s) {
  if (s.slots.busy() > 0 || s.results.unfinished() > 0) return false;
  return start_mode(s) == StartMode::ended || !s.intake.is_busy();
}

/// Whether the attempt has given its caller the result, good or bad, that was asked for.
bool is_call_result(const workflow::Calls& calls, const report::Ended& ended) {
  using enum workflow::Calls::Client;
  return (ended.ending == protocol::Ending::done || ended.ending == protocol::Ending::failed) &&
         !ended.blames_node && (calls.client == exec || (calls.client == python && !ended.streams.empty()));
}

void take_result(Components& s, SlotId slot, Attempt&& attempt, Instant now) {
  if (auto stop = s.stopping.extract(attempt.id))
    return s.results.add_stopped(std::move(attempt), stop.mapped());
  if (attempt.any_node([&](NodeId node) { return s.nodes.is_signalled(node); }))
    return s.results.cancel(std::move(attempt), protocol::Ending::interrupted, kRunStopped);
  if (auto warning = s.sizer.learn(attempt)) s.actions.messages.emplace_back(log::Level::warning, *warning);
  // What is prefetched behind a task that outgrew the slot would outgrow it too.
  const protocol::Ending ending = attempt.ended.ending;
  if (ending == protocol::Ending::memory_stop || ending == protocol::Ending::node_limit) s.slots.revoke(slot);
  if (ending == protocol::Ending::node_limit)
    s.slot_limits.on_shortage(attempt, static_cast<int>(s.slots.on_node(attempt.ending_node()).size()), now);
  attempt.is_call_result = s.workflow.calls && is_call_result(*s.workflow.calls, attempt.ended);
  s.results.add(std::move(attempt));
}

void take_lost(Components& s, Attempt&& attempt, protocol::Ending ending, std::string reason) {
  attempt.lost_its_node = ending == protocol::Ending::lost;
  auto stop = s.stopping.extract(attempt.id);
  stop ? s.results.cancel(std::move(attempt), stop.mapped())
       : s.results.cancel(std::move(attempt), ending, std::move(reason));
}

/// Closes the slots of an attempt with ranks, once none of them holds a process any more.
void close_if_over(Components& s, const RankGroup& group, Instant now) {
  if (!group.is_over()) return;
  const SlotId id = group.lead();
  const Slot& lead = s.slots.at(id);
  Attempt attempt = lead.first_attempt();
  const TaskId task = attempt.id.task;
  if (!lead.has_begun()) s.dispatcher.stagger().withdrawn(task.step);
  if (!group.conclude(attempt, lead.has_begun())) {
    // On a lost node it may have begun, so its number is not used again.
    group.was_lost() ? s.graph.requeue(task) : s.dispatcher.undo_start(task);
  } else if (group.was_lost()) {
    if (attempt.ended.elapsed == Duration{}) attempt.ended.elapsed = now - lead.since;
    const report::Ended ended = attempt.ended;
    take_lost(s, std::move(attempt), ended.ending, ended.reason);
  } else {
    take_result(s, id, std::move(attempt), now);
  }
  s.slots.abandon(id);
}

RankGroup* group_of(Components& s, SlotId id) {
  const Slot* slot = s.slots.find(id);
  return slot != nullptr ? slot->group.get() : nullptr;
}

void on_began(Components& s, report::Began&& began, Instant now) {
  if (RankGroup* group = group_of(s, began.slot))
    group->on_began(began, start_mode(s) == StartMode::allowed, s.actions);
  const StepId step = began.attempt.task.step;
  if (s.slots.on_began(std::move(began), now)) s.dispatcher.stagger().began(step, now);
}

void on_ended(Components& s, NodeId node, report::Ended&& ended, Instant now) {
  const SlotId slot = ended.slot;
  s.slots.preload_slot(slot, node);
  // A report that is not news may name a task of an earlier plan.
  const graph::TaskCatalog& catalog = s.graph.catalog();
  if (const TaskId task = ended.attempt.task;
      index_of(task.step) < s.workflow.steps.size() && task.index < catalog.size(task.step)) {
    s.sizer.preload_declared(task);
    s.graph.preload_links(task);
  }
  if (RankGroup* group = group_of(s, slot)) {
    if (!group->awaits(slot)) return;
    group->on_ended(std::move(ended), s.results.count_ended(node), s.actions);
    return close_if_over(s, *group, now);
  }
  std::optional<Attempt> attempt = s.slots.take_ended(std::move(ended));
  if (!attempt) return;
  take_result(s, slot, std::move(*attempt), now);
  s.slots.after_removal(slot, now);
}

void on_returned(Components& s, NodeId node, const report::Returned& returned, Instant now) {
  if (RankGroup* group = group_of(s, returned.slot)) {
    if (!group->awaits(returned.slot)) return;
    if (!group->is_ending()) s.nodes.set_full(node, true);
    group->on_returned(returned.slot, s.actions);
    return close_if_over(s, *group, now);
  }
  if (!s.slots.take_returned(returned)) return;
  s.dispatcher.undo_start(returned.attempt.task);
  if (s.slots.at(returned.slot).accepts_tasks()) s.nodes.set_full(node, true);
  s.slots.after_removal(returned.slot, now);
}

void on_usage(Components& s, NodeId node, const report::Usage& usage, Instant now) {
  s.nodes.on_usage(node, usage.excess, s.slots.on_node(node).empty());
  for (const report::SlotUsage& each : usage.slots) {
    const Slot* slot = s.slots.find(each.slot);
    if (slot == nullptr || !slot->has_begun()) continue;
    if (each.elapsed) s.slots.limit_age(each.slot, *each.elapsed, now);
    const TaskId task = slot->attempts.front().id.task;
    const int processes = std::max(slot->reservation.ranks, 1);
    s.estimator.observe(task.step, {.input = s.sizer.input(task),
                                    .budget = slot->reservation.memory / processes,
                                    .peak = each.peak / processes,
                                    .elapsed = now - slot->since});
  }
}

/// Passes what has changed in the graph on to the components that act on it.
void follow_graph(Components& s) {
  graph::TaskGraph::Changes& changes = s.graph.changes();
  while (!changes.parents_undone.empty() || !changes.parents_committed.empty()) {
    if (!changes.parents_undone.empty())
      s.results.on_parents_undone(std::exchange(changes.parents_undone, {}));
    for (const TaskId task : std::exchange(changes.parents_committed, {})) s.results.on_parents_changed(task);
  }
  for (const TaskId task : std::exchange(changes.to_check, {})) s.intake.on_awaits_check(task);
  s.pacer.order(changes.ready);
  for (const TaskId task : std::exchange(changes.ready, {})) s.intake.on_ready(task);
  for (const TaskId task : std::exchange(changes.blocked, {})) s.actions.blocked.push_back(task);
  for (const TaskId task : std::exchange(changes.skipped, {})) s.actions.skipped.push_back(task);
  for (const TaskId task : std::exchange(changes.restored, {})) s.actions.restored.push_back(task);
}

/// Once nothing runs, fails the tasks in doubt and those that fit no node. Returns whether any changed.
bool settle_when_idle(Components& s) {
  const bool may_start_later = s.dispatcher.has_startable();
  if (!is_quiet(s) || s.paused || (s.nodes.any_starting() && may_start_later)) return false;
  if (s.retry_policy.clear_all_nodes()) return true;
  if (may_start_later && s.nodes.drain_those_short_of_memory()) return true;
  if (may_start_later || s.queues.is_shared()) return false;
  if (s.intake.fail_unfit_tasks()) return true;
  if (!s.workflow.calls) s.slots.retire_all_idle();
  return false;
}

}  // namespace

Scheduler::Scheduler(graph::TaskGraph graph, UsageEstimator estimator, SchedulerSettings settings)
    : parts_(std::make_unique<Components>(std::move(graph), std::move(estimator), std::move(settings))) {
  if (contains(parts_->settings.releasable, true)) parts_->ranker.expect_releases();
  parts_->intake.add(parts_->graph.catalog().ranges());
}
Scheduler::Scheduler(Scheduler&&) noexcept = default;
Scheduler::~Scheduler() = default;

Actions Scheduler::advance(Instant now) {
  Components& s = *parts_;
  s.slots.stop_before_deadline(now);
  s.slot_limits.advance(now);
  do {
    follow_graph(s);
    if (!s.stopped_starting && !s.paused) s.intake.start_master_work();
    s.pacer.set_master_work(s.intake.deleting(), s.intake.is_busy());
    s.actions.spare_nodes.clear();
    s.release.advance(start_mode(s) != StartMode::ended, now);
    s.dispatcher.dispatch(start_mode(s), now);
  } while (settle_when_idle(s));
  s.slots.find_long_attempts(now);
  return std::exchange(s.actions, {});
}

void Scheduler::handle(NodeId node, protocol::Report&& report, Instant now) {
  Components& s = *parts_;
  if (s.nodes.is_lost(node)) return;
  std::visit(Overloaded{[&](const report::Ready& ready) {
                          if (ready.most_slots) s.slot_limits.set_ceiling(node, *ready.most_slots);
                          s.nodes.on_ready(node, ready.error);
                        },
                        [&](report::Began& began) { on_began(s, std::move(began), now); },
                        [&](report::Ended& ended) { on_ended(s, node, std::move(ended), now); },
                        [&](const report::Confirmed& confirmed) { s.results.on_confirmed(node, confirmed); },
                        [&](const report::Returned& returned) { on_returned(s, node, returned, now); },
                        [&](const report::Retired& retired) { s.slots.on_retired(retired.slot); },
                        [&](const report::Usage& usage) { on_usage(s, node, usage, now); },
                        [&](const report::Signalled&) {
                          s.nodes.on_signalled(node);
                          s.results.cancel_unconfirmed(node, protocol::Ending::interrupted, kRunStopped);
                        },
                        [](const report::Notice&) {}, [](const report::Finished&) {}},
             report);
}

void Scheduler::count_other_ending(NodeId node) { parts_->results.count_ended(node); }

void Scheduler::set_silent(NodeId node, bool silent) { parts_->nodes.set_silent(node, silent); }

void Scheduler::lose(NodeId node, protocol::Ending ending, const std::string& reason, Instant now) {
  Components& s = *parts_;
  if (s.nodes.is_lost(node)) return;
  s.nodes.lose(node);
  std::erase_if(s.actions.orders, [&](const auto& order) { return order.first == node; });
  s.results.cancel_unconfirmed(node, ending, reason);
  for (const SlotId id : std::vector(s.slots.on_node(node))) {
    const Slot& slot = s.slots.at(id);
    if (slot.group) {
      slot.group->lose(id, ending, reason, s.actions);
      close_if_over(s, *slot.group, now);
      continue;
    }
    auto unstarted = slot.attempts.begin();
    if (slot.has_begun()) {
      Attempt attempt = slot.first_attempt();
      attempt.ended.elapsed = now - slot.since;
      take_lost(s, std::move(attempt), ending, reason);
      ++unstarted;
    } else if (!slot.attempts.empty()) {
      s.dispatcher.stagger().withdrawn(slot.queue->step);
    }
    for (; unstarted != slot.attempts.end(); ++unstarted) s.graph.requeue(unstarted->id.task);
    s.slots.abandon(id);
  }
}

void Scheduler::release(NodeId node) { parts_->nodes.release(node); }
void Scheduler::keep_nodes() { parts_->release.stop(); }
void Scheduler::restore_nodes() { parts_->nodes.restore_released(); }

void Scheduler::prepared(TaskId task, Hash parents, Bytes input) {
  parts_->intake.prepared(task, parents, input);
}

std::vector<graph::TaskRange> Scheduler::expand(TaskId expansion, const std::vector<workflow::Item>& items,
                                                const Introducer& introduce) {
  std::vector<graph::TaskRange> added = parts_->graph.expand(expansion, items);
  for (const graph::TaskRange& range : added) {
    for (const TaskId task : range) introduce(parts_->graph, task);
  }
  parts_->graph.finish(expansion, {});
  parts_->intake.add(added);
  return added;
}

graph::TaskRange Scheduler::add_calls(StepId step, const std::vector<workflow::Item>& calls,
                                      const Introducer& introduce) {
  const graph::TaskRange added = parts_->graph.add_calls(step, calls);
  for (const TaskId task : added) introduce(parts_->graph, task);
  parts_->intake.add({added});
  return added;
}

void Scheduler::name_step(StepId step, std::string name) { parts_->graph.name_step(step, std::move(name)); }

void Scheduler::set_held(TaskId task, bool held) {
  Components& s = *parts_;
  s.graph.set_held(task, held);
  if (!held || s.graph.phase(task) != TaskPhase::running) return;
  for (const SlotId id : s.slots.ids()) {
    const Slot& slot = s.slots.at(id);
    const auto is_its = [&](const Slot::Entry& entry) { return entry.id.task == task; };
    if (!slot.revoked && std::ranges::any_of(slot.attempts, is_its)) return s.slots.revoke(id);
  }
}

void Scheduler::skip(TaskId task) { parts_->graph.skip(task); }

void Scheduler::finish(TaskId task, const graph::Stamp& stamp) {
  parts_->graph.note_new_result(task);
  parts_->graph.finish(task, stamp);
}

void Scheduler::check(TaskId task, const std::function<bool(graph::TaskGraph&)>& stands) {
  checked(task,
          parts_->graph.awaits_check(task) && !parts_->graph.awaits_if_exists(task) && stands(parts_->graph));
}

void Scheduler::checked(TaskId task, bool stands) { parts_->intake.checked(task, stands); }

void Scheduler::checked_if_exists(TaskId task, bool all_exist) {
  parts_->intake.checked_if_exists(task, all_exist);
}

void Scheduler::deleted(std::int64_t tasks) { parts_->intake.deleted(tasks); }

void Scheduler::checked_attempts(TaskId task, std::optional<Hash> inputs) {
  if (!parts_->sizer.retry_state(task).needs_check) return;
  if (!inputs) return parts_->sizer.clear_retry_state(task);
  RetryState& state = parts_->sizer.edit_retry_state(task);
  state.inputs = *inputs;
  state.needs_check = false;
}

void Scheduler::fail(TaskId task) { parts_->graph.fail(task); }
void Scheduler::observe(StepId step, const Observation& seen) { parts_->estimator.observe(step, seen); }

void Scheduler::restore_attempts(TaskId task, std::uint32_t attempts,
                                 const std::optional<RetryState>& state) {
  parts_->dispatcher.restore_attempts(task, attempts);
  if (!state) return;
  parts_->sizer.edit_retry_state(task) = *state;
  parts_->queues.reclassify(task);
}

void Scheduler::set_generation(std::uint32_t generation) { parts_->dispatcher.set_generation(generation); }

void Scheduler::set_time_left(Instant now, Duration left, Duration limit) {
  parts_->deadline.set(now, left, limit);
  parts_->slots.on_deadline_changed(now);
  parts_->queues.requeue_too_long();
}

void Scheduler::set_paused(bool paused) { parts_->paused = paused; }

void Scheduler::stop_starting() {
  parts_->stopped_starting = true;
  for (const SlotId id : parts_->slots.ids()) parts_->slots.revoke(id);
}

void Scheduler::stop(Duration longest_grace) {
  parts_->stopped_starting = true;
  for (const SlotId id : parts_->slots.ids()) parts_->slots.stop(id, longest_grace);
}

void Scheduler::stop_tasks(const std::vector<TaskId>& tasks, const StopCause& cause, Duration longest_grace) {
  Components& s = *parts_;
  const std::unordered_set<TaskId, graph::TaskIdHash> named(tasks.begin(), tasks.end());
  for (const SlotId id : s.slots.ids()) {
    const Slot& slot = s.slots.at(id);
    if (!slot.has_begun() || !named.contains(slot.attempts.front().id.task)) continue;
    s.stopping.insert_or_assign(slot.attempts.front().id, cause);
    s.slots.stop(id, longest_grace);
  }
  // A task that has just succeeded is past killing.
  s.results.cancel_unconfirmed(cause, [&](const Attempt& attempt) {
    return named.contains(attempt.id.task) &&
           !(cause.kills && attempt.ended.ending == protocol::Ending::done);
  });
}

bool Scheduler::is_stopping_tasks() const { return !parts_->stopping.empty(); }

ClaimSet Scheduler::begin_sharing() { return parts_->claims.begin_sharing(); }
void Scheduler::claim_everything() { parts_->claims.claim_everything(); }
void Scheduler::set_claimant(TaskId task, Claimant claimant) { parts_->queues.set_claimant(task, claimant); }
void Scheduler::set_claimed_counters(std::vector<int> counters) {
  parts_->counters.set_claimed(std::move(counters));
}

ClaimSet Scheduler::tasks_to_claim(const std::vector<int>& available, int jobs, Instant now) {
  return parts_->claims.tasks_to_claim(start_mode(*parts_) == StartMode::allowed, available, jobs, now);
}

ClaimSet Scheduler::tasks_to_release(Instant now) {
  return parts_->claims.tasks_to_release(start_mode(*parts_) == StartMode::allowed, now);
}

const graph::TaskGraph& Scheduler::graph() const { return parts_->graph; }
const UsageEstimator& Scheduler::estimator() const { return parts_->estimator; }
const SchedulerSettings& Scheduler::settings() const { return parts_->settings; }

bool Scheduler::idle() const {
  return is_quiet(*parts_) && !parts_->slots.any_retiring() && !parts_->dispatcher.has_startable();
}

std::int64_t Scheduler::running() const { return parts_->slots.busy(); }
Resources Scheduler::reserved(NodeId node) const { return parts_->pool.reserved(node); }
bool Scheduler::hit_max_failures() const { return reached_max_failures(*parts_); }
Duration Scheduler::longest_grace() const { return parts_->slots.longest_grace(); }
bool Scheduler::expects_work() const { return has_work_to_come(*parts_); }
graph::Backlog Scheduler::backlog() { return current_backlog(*parts_); }
std::vector<PendingStep> Scheduler::pending_steps(Instant now) { return find_pending_steps(*parts_, now); }
std::optional<Duration> Scheduler::eta(Instant now) { return estimate_time_left(*parts_, now); }

}  // namespace packrun::scheduler
