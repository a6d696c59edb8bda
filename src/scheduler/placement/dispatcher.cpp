#include "scheduler/placement/dispatcher.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace packrun::scheduler {

using Place = ReadyQueues::Place;

void Dispatcher::dispatch(StartMode mode, Instant now) {
  mode_ = mode;
  while (!serve_queues(now)) continue;
  for (const auto [queue, starts] : stuck_) {
    queue->overtaken += queues_.starts() - starts;
    backfill_.review(*queue, ranker_.ranked_at(), now);
  }
  retire_idle_slots(now);
  ranker_.end_round();
  // A cancelled backfill reservation may have been all that kept a queue out, and no report may follow.
  if (startable_ && slots_.busy() == 0) actions_.wake_by(now + QueueRanker::kInterval);
}

/// Gives each queue its turn. Returns false if a start changed their order before the last had it.
bool Dispatcher::serve_queues(Instant now) {
  startable_ = false;
  stuck_.clear();
  const bool is_due = ranker_.is_due(now);
  if (is_due) queues_.deactivate_empty([&](const ReadyQueue& queue) { return backfill_.follows(queue); });
  ranker_.rank(slots_.busy(), now);
  // Once no CPU is free, only an idle persistent process could take a task.
  const auto has_idle = [&](StepId step) { return !slots_.idle(step).empty(); };
  const bool may_stop_early = !is_due && queues_.steps() > QueueRanker::kStepsPerRound &&
                              std::ranges::none_of(persistent_steps_, has_idle);
  bool kept_for_gpus = false;
  for (ReadyQueue* queue : queues_.active()) {
    if (!kept_for_gpus && !queue->priority.starved && !queue->priority.uses_gpus)
      pool_.keep_for_gpus(std::nullopt, 0);
    const bool is_stuck = open_slots(*queue, now);
    if (is_stuck && queue->request.resources.gpus > 0 && !std::exchange(kept_for_gpus, true)) {
      const ResourceRequest& wanted = queue->request.resources;
      pool_.keep_for_gpus(wanted, std::ssize(queue->claimed) * wanted.ranks.processes());
    }
    prefetch(*queue, now);
    if (is_stuck) {
      stuck_.push_back({queue, queues_.starts()});
    } else {
      backfill_.cancel(*queue);
      queue->priority.starved = false;
      queue->last_start = queues_.starts();
    }
    if (ranker_.must_sort()) return false;
    if (may_stop_early && stuck_.size() >= QueueRanker::kStepsPerRound && pool_.most_free().cpus == 0) break;
  }
  if (!kept_for_gpus) pool_.keep_for_gpus(std::nullopt, 0);
  return true;
}

/// Starts the queue's tasks in new or idle slots. Returns whether its next task waits only for resources.
bool Dispatcher::open_slots(ReadyQueue& queue, Instant now) {
  while (const std::optional<TaskId> task = queues_.front(queue, Place::claimed)) {
    if (mode_ != StartMode::allowed) {
      startable_ = startable_ || mode_ == StartMode::paused;
      return false;
    }
    const TaskRequest& request = queues_.request_of(queue, *task);
    const Deadline::Fit fit = deadline_.fit(workflow_.step(queue.step).command, request.forecast, now);
    if (fit != Deadline::Fit::fits) {
      // Where tasks have times of their own, the next one may be short enough.
      if (queue.uniform || !(request.forecast.declared || queue.holds_retries)) return false;
      queues_.park_too_long(*task, request.forecast, fit == Deadline::Fit::not_in_this_job);
      continue;
    }
    if (waits_for_stagger(queue.step, now) || pacer_.holds_back(queue.step, request.resources)) return false;
    std::optional<SlotId> slot = reuse_idle_slot(queue);
    if (!slot && slots_.counters().first_lacking(queue.step) != nullptr) return false;
    if (!slot) slot = open_slot(queue, now);
    if (!slot) {
      const bool could_start = pool_.has_usable_node_for(request.resources);
      startable_ = startable_ || could_start;
      return could_start;
    }
    start(*slot, queue, *task, now);
    backfill_.cancel(queue);
    if (ranker_.must_sort()) break;
  }
  return false;
}

/// Queues more short tasks in the slots that are running out, so that no node need wait for the master.
void Dispatcher::prefetch(ReadyQueue& queue, Instant now) {
  if (queue.need_prefetch.empty()) return;
  const std::size_t depth = queues_.prefetch_depth(queue);
  for (const SlotId id : std::exchange(queue.need_prefetch, {})) {
    Slot* const slot = slots_.find(id);
    if (slot == nullptr) continue;
    slot->needs_prefetch = false;
    if (slot->queue != &queue || slot->attempts.empty() || !slot->accepts_tasks() ||
        slot->front == Slot::Front::running_long || mode_ != StartMode::allowed ||
        !pool_.may_stay(slot->node, slot->request)) {
      continue;
    }
    while (slot->attempts.size() <= depth) {
      const std::optional<TaskId> task = queues_.front(queue, Place::claimed);
      if (!task) break;
      const TaskRequest& request = queues_.request_of(queue, *task);
      if (deadline_.fit(workflow_.step(queue.step).command, request.forecast, now) != Deadline::Fit::fits ||
          !suits(*slot, request)) {
        break;
      }
      start(id, queue, *task, now);
    }
  }
}

bool Dispatcher::waits_for_stagger(StepId step, Instant now) {
  const Instant next = stagger_.next_start(step);
  if (next <= now) return false;
  if (next != Instant::max()) actions_.wake_by(next);
  startable_ = true;
  return true;
}

bool Dispatcher::suits(const Slot& slot, const TaskRequest& request) const {
  const ResourceRequest& wanted = request.resources;
  if (wanted.cpus != slot.request.cpus || wanted.gpus != slot.request.gpus ||
      wanted.gpu_memory != slot.request.gpu_memory) {
    return false;
  }
  const Bytes needed = pool_.memory_for(slot.node, wanted);
  const Bytes has = slot.reservation.memory;
  // A persistent process costs too much to restart for a small change in an estimate.
  if (workflow_.step(slot.queue->step).command.persistent)
    return has >= (request.exact ? needed : needed.scaled(0.8));
  return request.exact ? has == needed : has >= needed && has <= needed.scaled(1.25);
}

std::optional<SlotId> Dispatcher::reuse_idle_slot(ReadyQueue& queue) {
  const std::vector<SlotId>& idle = slots_.idle(queue.step);
  const auto found = std::find_if(idle.rbegin(), idle.rend(), [&](SlotId id) {
    const Slot& slot = slots_.at(id);
    return suits(slot, queue.request) &&
           (slot.node == backfill_.node_for(queue) || pool_.may_stay(slot.node, slot.request));
  });
  if (found == idle.rend()) return std::nullopt;
  const SlotId id = *found;
  slots_.reuse(id, queue);
  return id;
}

std::optional<SlotId> Dispatcher::open_slot(ReadyQueue& queue, Instant now) {
  const ResourceRequest& wanted = queue.request.resources;
  const ResourcePool::Epoch since = queue.refused.within(wanted) ? queue.refused_at : 0;
  const std::optional<Duration> expected = queue.request.forecast.expected();
  const bool end_is_known =
      expected && !queue.holds_retries && !workflow_.step(queue.step).command.persistent;
  const Instant ends = end_is_known ? now + *expected + *expected / 4 : Instant::max();
  if (!wanted.ranks) {
    if (const auto node = pool_.find(wanted, since, backfill_.node_for(queue), ends))
      return slots_.open(*node, queue);
  } else if (queue.refused != wanted || queue.refused_at != pool_.epoch() ||
             backfill_.has_reservation(queue)) {
    const Placement placement = pool_.find_ranks(wanted, backfill_.nodes_for(queue), ends);
    if (!placement.empty()) return slots_.open(placement, queue);
  }
  queue.refused = wanted;
  queue.refused_at = pool_.epoch();
  return std::nullopt;
}

void Dispatcher::start(SlotId id, ReadyQueue& queue, TaskId task, Instant now) {
  if (queue.claimed.size() > 1) {
    sizer_.preload_declared({queue.step, queue.claimed[1]});
    graph_.preload_links({queue.step, queue.claimed[1]});
  }
  const Slot& slot = slots_.at(id);
  const protocol::AttemptId attempt{task, ++attempts_of(task)};
  order::Start start{.slot = id,
                     .reservation = slot.reservation,
                     .attempt = attempt,
                     .item = graph_.catalog().item(task),
                     .variables = graph_.catalog().variables(task),
                     .timeout = queue.request.timeout,
                     .max_memory = queue.request.max_memory};
  if (graph_.gathers(task.step))
    start.variables.emplace_back("PACKRUN_DONE", gather_prefix_ + gather_file_name(graph_, task));
  if (graph_.lists_inputs(task.step))
    start.variables.emplace_back("PACKRUN_INPUTS", gather_prefix_ + inputs_file_name(graph_, task));
  if (workflow_.step(task.step).command.resumable && sizer_.retry_state(task).interrupted) {
    start.variables.emplace_back("PACKRUN_RESUME", "1");
    start.resumed_inputs = sizer_.retry_state(task).inputs;
  }
  if (slot.group) {
    slot.group->start(std::move(start), actions_);
  } else {
    actions_.orders.emplace_back(slot.node, std::move(start));
  }

  graph_.start(task);
  queues_.pop_started(queue, now);
  if (slot.request.gpus == 0) ranker_.note_start(queue);
  stagger_.sent(task.step);
  slots_.push(id, {attempt, generation_, graph_.parents_stamp(task)}, now);
}

void Dispatcher::undo_start(TaskId task) {
  --attempts_of(task);
  stagger_.withdrawn(task.step);
  graph_.requeue(task);
}

std::uint32_t& Dispatcher::attempts_of(TaskId task) {
  attempts_.cover(graph_.catalog().range(task.step));
  return attempts_[task];
}

void Dispatcher::restore_attempts(TaskId task, std::uint32_t attempts) {
  std::uint32_t& known = attempts_of(task);
  known = std::max(known, attempts);
}

std::string gather_file_name(const graph::TaskGraph& graph, TaskId task) {
  return fmt::format("{:016x}.tsv", graph.gathered_key(task));
}

std::string inputs_file_name(const graph::TaskGraph& graph, TaskId task) {
  return fmt::format("{:016x}.inputs", graph.parents_key(task));
}

/// Retires the idle persistent processes that have no more work, or are in another task's way.
void Dispatcher::retire_idle_slots(Instant now) {
  // An idle process keeps its resources from other steps this long, while its own step has work to come.
  constexpr Duration kIdleTimeout = 1s;
  std::map<NodeId, std::vector<SlotId>> spare;
  for (const StepId step : persistent_steps_) {
    const bool expects_work =
        graph_.count(step, TaskPhase::ready) + graph_.count(step, TaskPhase::waiting) > 0 ||
        graph_.catalog().step(step).grows;
    const bool holds_counter = !workflow_.step(step).uses.empty();
    // A slot that is idle while its own step's tasks are stuck does not suit them.
    const bool unsuited =
        std::ranges::any_of(stuck_, [&](const Stuck& stuck) { return stuck.queue->step == step; });
    for (const SlotId id : std::vector(slots_.idle(step))) {
      const Slot& slot = slots_.at(id);
      const bool timed_out = unsuited || now >= slot.since + kIdleTimeout;
      if (!expects_work || mode_ != StartMode::allowed || (timed_out && holds_counter)) {
        slots_.retire(id);
      } else if (timed_out) {
        spare[slot.node].push_back(id);
      } else if (!stuck_.empty() || holds_counter) {
        actions_.wake_by(slot.since + kIdleTimeout);
        startable_ = true;
      }
    }
  }
  if (slots_.any_retiring()) return;
  for (const auto& [node, ids] : spare) {
    Resources freed;
    const auto would_fit = [&, at = node](const Stuck& stuck) {
      return pool_.would_fit(at, stuck.queue->request.resources, freed);
    };
    for (std::size_t count = 0; count < ids.size();) {
      freed += slots_.at(ids[count++]).reservation.resources();
      if (std::ranges::none_of(stuck_, would_fit)) continue;
      for (std::size_t i = 0; i < count; ++i) slots_.retire(ids[i]);
      break;
    }
  }
}

}  // namespace packrun::scheduler
