// From an attempt's ending to its task's fate.
#include <fmt/core.h>

#include <algorithm>

#include "packrun/base/text.h"
#include "packrun/scheduler/scheduler.h"

namespace packrun::scheduler {
namespace {

constexpr const char* kParentUndone = "a task that it waits for was interrupted";

Observation observation_of(const Attempt& attempt, Bytes input, const workflow::DeclaredResources& needs) {
  return {.ending = attempt.ended.ending,
          .input = input,
          .budget = attempt.reservation.memory,
          .peak = attempt.ended.peak,
          .elapsed = attempt.ended.elapsed,
          .declared = needs.memory,
          .hint = needs.memory_hint};
}

}  // namespace

Hash Scheduler::stamp(const Attempt& attempt) const {
  const TaskId task = attempt.id.task;
  return graph::result_stamp(step(task.step).name(), graph_->catalog().item(task), attempt.generation,
                             attempt.id.number);
}

RetryState& Scheduler::past_of(TaskId task) {
  tasks_[task].has_past = true;
  return pasts_[task];
}

void Scheduler::learn(const Attempt& attempt) {
  const TaskId task = attempt.id.task;
  const workflow::Step& home = step(task.step);
  Observation seen = observation_of(attempt, input_of(task), needs_[task]);
  if (home.command.resumable && tasks_[task].has_past) seen.elapsed += pasts_.at(task).spent;
  model_->observe(task.step, seen);
  if (model_->outgrew_declared(task.step) &&
      !std::exchange(steps_[index_of(task.step)].said_outgrown, true)) {
    say(log::Level::warning,
        fmt::format("{}: tasks keep using more than the `memory` they declare, so its later tasks get more",
                    home.name()));
  }
}

bool Scheduler::is_last_failure(const Attempt& attempt) const {
  const protocol::Ending ending = attempt.ended.ending;
  if (ending != protocol::Ending::failed && ending != protocol::Ending::timed_out &&
      ending != protocol::Ending::over_max_memory) {
    return false;
  }
  const TaskId task = attempt.id.task;
  return (tasks_[task].has_past ? pasts_.at(task).failures : 0) >= step(task.step).retries;
}

void Scheduler::on_confirmed(NodeId node, const report::Confirmed& confirmed) {
  NodeState& state = nodes_[index_of(node)];
  auto unsaved = confirmed.unsaved.begin();
  for (; state.confirmed < confirmed.count && !state.unconfirmed.empty(); ++state.confirmed) {
    Attempt attempt = std::move(state.unconfirmed.front());
    state.unconfirmed.pop_front();
    if (unsaved != confirmed.unsaved.end() && unsaved->number == state.confirmed + 1) {
      void_attempt(std::move(attempt), protocol::Ending::failed, (unsaved++)->reason);
    } else {
      settle(std::move(attempt));
    }
  }
}

void Scheduler::on_signalled(NodeId node, int /*signal*/) {
  NodeState& state = nodes_[index_of(node)];
  state.signalled = true;
  refresh(node);
  for (Attempt& attempt : std::exchange(state.unconfirmed, {})) {
    void_attempt(std::move(attempt), protocol::Ending::interrupted, "the run was stopped");
  }
}

void Scheduler::settle(Attempt&& attempt) {
  const TaskId task = attempt.id.task;
  const graph::ParentState footing = graph_->parent_state(task);
  if (footing == graph::ParentState::missing || graph_->parents_stamp(task) != attempt.parents) {
    void_attempt(std::move(attempt), protocol::Ending::interrupted, kParentUndone);
  } else if (footing == graph::ParentState::provisional) {
    awaiting_parents_.emplace(task, std::move(attempt));
  } else {
    conclude(std::move(attempt));
  }
}

void Scheduler::void_attempt(Attempt&& attempt, protocol::Ending ending, std::string reason) {
  const TaskId task = attempt.id.task;
  if (graph_->phase(task) == graph::TaskPhase::provisional) graph_->undo(task, stamp(attempt));
  attempt.ended.ending = ending;
  attempt.ended.reason = std::move(reason);
  conclude(std::move(attempt));
}

void Scheduler::on_shaken(const std::vector<TaskId>& tasks) {
  std::unordered_set<TaskId, graph::TaskIdHash> elsewhere;
  for (const TaskId task : tasks) {
    if (auto waited = awaiting_parents_.extract(task)) {
      settle(std::move(waited.mapped()));
    } else {
      elsewhere.insert(task);
    }
  }
  // Those that have ended are dealt with when they are confirmed.
  const auto is_shaken = [&](const Queued& queued) {
    return elsewhere.contains(queued.id.task) &&
           (graph_->parent_state(queued.id.task) == graph::ParentState::missing ||
            graph_->parents_stamp(queued.id.task) != queued.parents);
  };
  for (const SlotId id : slots_.ids()) {
    Slot& slot = slots_.at(id);
    if (!slot.closing && std::any_of(slot.queue.begin(), slot.queue.end(), is_shaken)) {
      stop_slot(id, slot, deadline_.grace(step(slot.lane->step).command));
    }
  }
}

void Scheduler::conclude(Attempt&& attempt) {
  const TaskId task = attempt.id.task;
  --unsettled_;
  if (attempt.disposition == Disposition::failed) --unsettled_failures_;
  if (attempt.ended.ending == protocol::Ending::done) {
    attempt.disposition = Disposition::done;
    graph_->commit(task);
    if (std::exchange(tasks_[task].has_past, false)) pasts_.erase(task);
    for (const NodeHealth::Decision& ruling : suspects_.succeeded(attempt.node, task)) carry_out(ruling);
    actions_.settled.push_back(std::move(attempt));
    return;
  }

  const workflow::DeclaredResources needs = needs_[task];
  const ResourceRequest bare{.cpus = needs.cpus, .gpus = needs.gpus};
  const RetryLimits bounds{
      .retries = step(task.step).retries,
      .max_memory = needs.max_memory,
      .node_memory = rooms_.info(attempt.node).memory,
      .largest_memory = std::max(rooms_.largest_memory(bare, ResourcePool::Among::all).value_or(Bytes{}),
                                 largest_elsewhere(task.step, bare).value_or(Bytes{})),
      .device_memory = rooms_.largest_device(),
      .raised = model_->raised(task.step, observation_of(attempt, input_of(task), needs))};
  RetryDecision verdict = decide_retry(attempt.reservation, attempt.ended, bounds, past_of(task));
  if (attempt.ended.reason == kParentUndone) past_of(task).interrupted = false;
  if (!verdict.reason.empty()) attempt.ended.reason = std::move(verdict.reason);
  attempt.disposition = verdict.disposition;
  if (attempt.ended.ending == protocol::Ending::failed && rooms_.size() > 1) {
    weigh_failure(attempt);
  } else if (attempt.disposition == Disposition::failed) {
    graph_->fail(task);
  }
  if (attempt.disposition == Disposition::failed) ++failures_;
  if (attempt.disposition == Disposition::requeue) graph_->requeue(task);
  actions_.settled.push_back(std::move(attempt));
}

/// A failure may be its node's fault. The task then stays under way until the node is cleared.
void Scheduler::weigh_failure(Attempt& attempt) {
  const TaskId task = attempt.id.task;
  const NodeId node = attempt.node;
  if (nodes_[index_of(node)].set_aside) {
    --past_of(task).failures;
    attempt.disposition = Disposition::requeue;
    return;
  }
  if (const auto ruling = suspects_.failed(node, task, attempt.disposition == Disposition::failed)) {
    return carry_out(*ruling);
  }
  if (!suspects_.is_due(node)) return;
  const ResourceRequest ask = request_for(task).ask;
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    const auto other = id_at<NodeId>(i);
    if (other == node || nodes_[i].lost || nodes_[i].set_aside || !suspects_.is_trusted(other) ||
        !rooms_.could_fit(other, ask)) {
      continue;
    }
    suspects_.open_trial(node, task);
    refresh(node);
    attempt.disposition = Disposition::requeue;
    return;
  }
}

void Scheduler::carry_out(const NodeHealth::Decision& ruling) {
  if (ruling.faulty) {
    nodes_[index_of(ruling.node)].set_aside = true;
    rooms_.exclude(ruling.node);
    actions_.drained_nodes.emplace_back(ruling.node, "it fails task after task that succeeds on other nodes");
    for (const SlotId id : slots_.ids()) {
      Slot& slot = slots_.at(id);
      if (slot.node == ruling.node) revoke(id, slot);
    }
  }
  refresh(ruling.node);
  for (const TaskId task : ruling.doubted) {
    if (!ruling.faulty) {
      graph_->fail(task);
      continue;
    }
    past_of(task).failures = 0;
    --failures_;
    graph_->requeue(task);
    actions_.requeued.push_back(task);
  }
}

/// With nothing running, no news will settle what is in doubt. Returns whether anything changed.
bool Scheduler::give_up_waiting() {
  if (!is_quiet() || paused_ || (unready_nodes_ > 0 && startable_)) return false;
  const std::vector<NodeHealth::Decision> rulings = suspects_.dismiss();
  for (const NodeHealth::Decision& ruling : rulings) carry_out(ruling);
  if (!rulings.empty()) return true;
  if (startable_ || !holds_everything_) return false;

  bool changed = false;
  for (const TaskId task : std::exchange(unfit_, {})) {
    if (graph_->phase(task) == graph::TaskPhase::ready) changed = graph_->fail(task) || changed;
    set_place(task, Place::nowhere);
  }
  if (changed) return true;
  for (const StepId id : persistent_) {
    for (const SlotId slot : std::vector(steps_[index_of(id)].idle)) retire(slot);
  }
  return false;
}

}  // namespace packrun::scheduler
