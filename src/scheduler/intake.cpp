// From the graph to the lanes: which ready tasks this job can run, and what each asks for.
#include <fmt/core.h>

#include <algorithm>

#include "packrun/base/text.h"
#include "packrun/scheduler/scheduler.h"

namespace packrun::scheduler {
namespace {

ResourceRequest declared_ask(const workflow::DeclaredResources& needs) {
  return {.cpus = needs.cpus,
          .memory = needs.memory.value_or(Bytes{}),
          .gpus = needs.gpus,
          .gpu_memory = needs.gpu_memory.value_or(Bytes{})};
}

}  // namespace

void Scheduler::add(const std::vector<graph::TaskRange>& spans) {
  for (const graph::TaskRange& span : spans) {
    tasks_.cover(span);
    if (is_reading({span.step, 0})) continue;
    if (!step(span.step).command.inputs.empty()) inputs_.cover(span);
    needs_.add(span);
    if (may_run(span.step)) check_fit(span);
  }
}

void Scheduler::restore_attempts(TaskId task, std::uint32_t attempts, const std::optional<RetryState>& past) {
  tasks_[task].attempts = std::max(tasks_[task].attempts, attempts);
  if (!past) return;
  past_of(task) = *past;
  const Place place = tasks_[task].place;
  if ((place == Place::lane || place == Place::unclaimed) && graph_->phase(task) == graph::TaskPhase::ready) {
    enqueue(task);
  }
}

void Scheduler::check_fit(const graph::TaskRange& span) {
  const workflow::Step& home = step(span.step);
  const bool alike = home.item_resources.empty();
  std::optional<std::string> reason = alike ? why_unfit(span.step, home.resources) : std::nullopt;
  if (alike && !reason) return;
  std::int64_t count = 0;
  std::string first;
  for (TaskId task{span.step, span.begin}; task.index < span.end; ++task.index) {
    if (graph_->phase(task) > graph::TaskPhase::ready) continue;
    if (!alike) reason = why_unfit(span.step, needs_[task]);
    if (!reason) continue;
    tasks_[task].unfit = true;
    if (graph_->is_selected(task) && count++ == 0)
      first = printable(graph_->catalog().name(task)) + " " + *reason;
  }
  if (count == 0 || std::exchange(steps_[index_of(span.step)].said_unfit, true)) return;
  if (count > 1) first += fmt::format("; in all, {} tasks of its step fit no node", count);
  say(log::Level::error,
      fmt::format(
          "{}:{}: {}\n  fix: ask for less in [steps.{}], or for larger nodes; the other tasks still run",
          printable(workflow().file), home.memory_line, first, home.name()));
}

std::optional<Bytes> Scheduler::largest_elsewhere(StepId id, const ResourceRequest& ask) const {
  std::optional<Bytes> most;
  if (settings_.scope.elsewhere.empty()) return most;
  for (const Resources& node : settings_.scope.elsewhere[index_of(id)]) {
    if (ask.cpus <= node.cpus && ask.gpus <= node.gpus) most = std::max(most.value_or(Bytes{}), node.memory);
  }
  return most;
}

std::optional<std::string> Scheduler::why_unfit(StepId id, const workflow::DeclaredResources& needs) const {
  const ResourceRequest ask = declared_ask(needs);
  const std::optional<Bytes> here = rooms_.largest_memory(ask, ResourcePool::Among::all);
  if (here >= ask.memory || largest_elsewhere(id, ask) >= ask.memory) return std::nullopt;
  const Resources largest = rooms_.largest();
  if (ask.cpus > largest.cpus) {
    return fmt::format("needs {}, but the largest node has {}", count_of(ask.cpus, "CPU"), largest.cpus);
  }
  if (ask.gpus > largest.gpus) {
    return fmt::format("needs {}, but the most on any node is {}", count_of(ask.gpus, "GPU"), largest.gpus);
  }
  if (rooms_.largest_device() > Bytes{} && ask.gpu_memory > rooms_.largest_device()) {
    return fmt::format("needs {} of GPU memory, but the largest GPU has {}", to_string(ask.gpu_memory),
                       to_string(rooms_.largest_device()));
  }
  if (!here) {
    return fmt::format("needs {} and {}, but no node has both", count_of(ask.cpus, "CPU"),
                       count_of(ask.gpus, "GPU"));
  }
  Bytes limit;
  for (const protocol::NodeInfo& node : settings_.nodes) {
    if (node.memory == *here) limit = node.memory_limit;
  }
  return fmt::format("needs {} of memory, but the largest node {}has {} ({} for tasks)",
                     to_string(ask.memory), *here < largest.memory ? "that could run it " : "",
                     to_string(limit), to_string(*here));
}

void Scheduler::follow_graph() {
  graph::TaskGraph::Changes& changes = graph_->changes();
  while (!changes.parents_revoked.empty() || !changes.parents_committed.empty()) {
    if (!changes.parents_revoked.empty()) on_shaken(std::exchange(changes.parents_revoked, {}));
    for (const TaskId task : std::exchange(changes.parents_committed, {})) {
      if (auto waited = awaiting_parents_.extract(task)) settle(std::move(waited.mapped()));
    }
  }
  for (const TaskId task : changes.ready) on_task_ready(task);
  actions_.blocked.insert(actions_.blocked.end(), changes.blocked.begin(), changes.blocked.end());
  actions_.restored.insert(actions_.restored.end(), changes.restored.begin(), changes.restored.end());
  constexpr std::size_t kWorthFreeing = 1U << 16U;
  if (changes.ready.size() > kWorthFreeing) changes.ready = std::vector<TaskId>{};
  changes.ready.clear();
  changes.blocked.clear();
  changes.restored.clear();
}

void Scheduler::set_place(TaskId task, Place place) {
  const Place before = std::exchange(tasks_[task].place, place);
  if (before == place) return;
  if (place == Place::parked && tasks_[task].holder == Claimant::self) parked_claims_.push_back(task);
  if (before == Place::with_peer) --steps_[index_of(task.step)].with_peer;
  if (place == Place::with_peer) ++steps_[index_of(task.step)].with_peer;
}

void Scheduler::on_task_ready(TaskId task) {
  if (graph_->phase(task) != graph::TaskPhase::ready) return;
  const TaskInfo& info = tasks_[task];
  if (is_reading(task)) {
    if (info.place != Place::reading) due_readings_.push_back(task);
    return set_place(task, Place::reading);
  }
  if (info.unfit && info.place != Place::parked) {
    unfit_.push_back(task);
    if (holds_everything_) {
      actions_.unfit.push_back({task, why_unfit(task.step, needs_[task]).value()});
    }
  }
  if (info.unfit || !may_run(task.step)) return park(task);
  if (step(task.step).command.inputs.empty() && !graph_->gathers(task.step)) return enqueue(task);
  if (info.place == Place::preparing) return;
  set_place(task, Place::preparing);
  ++preparing_;
  actions_.to_prepare.push_back(task);
}

void Scheduler::prepared(TaskId task, Hash parents, Bytes input) {
  if (tasks_[task].place != Place::preparing) return;
  --preparing_;
  set_place(task, Place::nowhere);
  if (graph_->phase(task) != graph::TaskPhase::ready) return;
  if (graph_->parents_stamp(task) != parents) return on_task_ready(task);
  if (!step(task.step).command.inputs.empty()) inputs_[task] = input;
  enqueue(task);
}

std::string Scheduler::gather_path(TaskId task) const {
  return fmt::format("{}{:016x}.tsv", settings_.gather_prefix, graph_->gathered_key(task));
}

void Scheduler::issue_readings() {
  if (draining_ || paused_) return;
  std::erase_if(due_readings_, [&](TaskId task) {
    if (graph_->phase(task) == graph::TaskPhase::ready) {
      if (graph_->parent_state(task) != graph::ParentState::committed) return false;
      if (!holds_everything_ && tasks_[task].holder != Claimant::self) return false;
      graph_->start(task);
      actions_.to_expand.push_back(task);
    }
    set_place(task, Place::nowhere);
    return true;
  });
}

void Scheduler::park(TaskId task) {
  set_place(task, tasks_[task].holder == Claimant::peer ? Place::with_peer : Place::parked);
  steps_[index_of(task.step)].parked = true;
}

void Scheduler::enqueue(TaskId task) {
  const TaskInfo& info = tasks_[task];
  if (info.holder == Claimant::peer) return set_place(task, Place::with_peer);
  const workflow::Step& home = step(task.step);
  const bool plain = !info.has_past && home.item_resources.empty() && home.command.inputs.empty();
  ReadyQueue*& usual = steps_[index_of(task.step)].plain;
  ReadyQueue* lane = plain ? usual : nullptr;
  if (lane == nullptr) {
    const workflow::DeclaredResources needs = needs_[task];
    const RetryState past = info.has_past ? pasts_.at(task) : RetryState{};
    ResourceRequest least = declared_ask(needs);
    least.memory = std::max(least.memory, past.least_memory);
    if (!(rooms_.largest_memory(least, ResourcePool::Among::all) >= least.memory) &&
        largest_elsewhere(task.step, least) >= declared_ask(needs).memory) {
      return park(task);
    }
    lane = &lanes_.lane_for(task.step, {.cpus = needs.cpus,
                                        .gpus = needs.gpus,
                                        .memory = std::max(least.memory, needs.memory_hint.value_or(Bytes{})),
                                        .gpu_memory = std::max(least.gpu_memory, past.least_gpu_memory),
                                        .input = input_of(task),
                                        .time = std::max(needs.time.value_or(Duration{}), past.longest),
                                        .special = info.has_past});
    lane->uniform = plain;
    if (plain) usual = lane;
  }
  const bool ours = holds_everything_ || info.holder == Claimant::self;
  (ours ? lane->tasks : lane->unclaimed).push_back(task.index);
  set_place(task, ours ? Place::lane : Place::unclaimed);
  lanes_.list(*lane, starts_);
}

Bytes Scheduler::input_of(TaskId task) const {
  return step(task.step).command.inputs.empty() ? Bytes{} : inputs_[task];
}

TaskRequest Scheduler::request_for(TaskId task) const {
  const workflow::DeclaredResources needs = needs_[task];
  const Bytes input = input_of(task);
  const RetryState past = tasks_[task].has_past ? pasts_.at(task) : RetryState{};
  TaskRequest request{.ask = declared_ask(needs),
                      .exact = needs.memory || past.least_memory > Bytes{},
                      .forecast = {needs.time, model_->duration(task.step, input), past.longest},
                      .timeout = needs.timeout,
                      .max_memory = needs.max_memory};
  ResourceRequest& ask = request.ask;
  if (ask.gpu_memory > Bytes{}) {
    ask.gpu_memory = std::max(ask.gpu_memory, past.least_gpu_memory);
    if (past.gpu_alone || past.least_gpu_memory > rooms_.largest_device()) ask.gpu_memory = {};
  }

  Budget budget = model_->budget(task.step, needs, input);
  if (budget.share && needs.max_memory) {
    const Bytes share = rooms_.total().memory / std::max(rooms_.total().cpus, 1) * ask.cpus;
    budget = {std::max(budget.memory, share)};
  }
  // A guess, or a figure from a job with larger nodes, must not keep the task from being tried here.
  const Bytes guess =
      std::min({budget.memory, needs.max_memory.value_or(budget.memory),
                rooms_.largest_memory(ask, ResourcePool::Among::usable).value_or(budget.memory)});
  const Bytes raised =
      std::min(past.least_memory, rooms_.largest_memory(ask, ResourcePool::Among::all).value_or(Bytes{}));
  ask.memory = std::max({ask.memory, guess, raised});
  ask.share = budget.share;
  request.costly_guess = budget.guess && !request.exact &&
                         rooms_.share_of(ask) > 1.5 * rooms_.share_of({.cpus = ask.cpus, .gpus = ask.gpus});

  if (request.timeout && step(task.step).command.resumable) {
    request.timeout = std::max(*request.timeout - past.spent, Duration{1});
  }
  return request;
}

std::optional<TaskId> Scheduler::front(ReadyQueue& lane, Place place) {
  std::deque<std::uint32_t>& queue = place == Place::lane ? lane.tasks : lane.unclaimed;
  for (; !queue.empty(); queue.pop_front()) {
    const TaskId task{lane.step, queue.front()};
    const TaskInfo& info = tasks_[task];
    if (info.place != place) continue;
    if (graph_->phase(task) != graph::TaskPhase::ready) {
      set_place(task, Place::nowhere);
    } else if (!info.has_past || lane.special) {
      return task;
    }
  }
  return std::nullopt;
}

const TaskRequest& Scheduler::request_of(ReadyQueue& lane, TaskId task) {
  const std::uint64_t version = model_->version(lane.step);
  if (!lane.request_for || version != lane.model_version ||
      (!lane.uniform && lane.request_for != task.index)) {
    lane.request = request_for(task);
    lane.request_for = task.index;
    lane.model_version = version;
  }
  return lane.request;
}

}  // namespace packrun::scheduler
