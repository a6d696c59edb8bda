// From the graph to the lanes: which ready tasks this job can run, and what each asks for.
#include <fmt/core.h>

#include <algorithm>

#include "packrun/base/text.h"
#include "packrun/schedule/scheduler.h"

namespace packrun {
namespace {

Ask declared_ask(const Needs& needs) {
  return {.cpus = needs.cpus,
          .memory = needs.memory.value_or(Bytes{}),
          .gpus = needs.gpus,
          .gpu_memory = needs.gpu_memory.value_or(Bytes{})};
}

}  // namespace

void Scheduler::add(const std::vector<Span>& spans) {
  for (const Span& span : spans) {
    tasks_.cover(span);
    if (is_reading({span.step, 0})) continue;
    if (!step(span.step).command.inputs.empty()) inputs_.cover(span);
    needs_.add(span);
    if (may_run(span.step)) check_fit(span);
  }
}

void Scheduler::recall(TaskId task, std::uint32_t attempts, const std::optional<Past>& past) {
  tasks_[task].attempts = std::max(tasks_[task].attempts, attempts);
  if (!past) return;
  past_of(task) = *past;
  const Place place = tasks_[task].place;
  if ((place == Place::lane || place == Place::unclaimed) && graph_->progress(task) == Progress::ready) {
    enqueue(task);
  }
}

void Scheduler::check_fit(const Span& span) {
  const Step& home = step(span.step);
  const bool alike = home.item_needs.empty();
  std::optional<std::string> reason = alike ? why_unfit(span.step, home.needs) : std::nullopt;
  if (alike && !reason) return;
  std::int64_t count = 0;
  std::string first;
  for (TaskId task{span.step, span.begin}; task.index < span.end; ++task.index) {
    if (graph_->progress(task) > Progress::ready) continue;
    if (!alike) reason = why_unfit(span.step, needs_[task]);
    if (!reason) continue;
    tasks_[task].unfit = true;
    if (graph_->wanted(task) && count++ == 0) first = printable(graph_->catalog().name(task)) + " " + *reason;
  }
  if (count == 0 || std::exchange(steps_[index_of(span.step)].said_unfit, true)) return;
  if (count > 1) first += fmt::format("; in all, {} tasks of its step fit no node", count);
  say(log::Level::error,
      fmt::format(
          "{}:{}: {}\n  fix: ask for less in [steps.{}], or for larger nodes; the other tasks still run",
          printable(workflow().file), home.memory_line, first, home.name()));
}

std::optional<Bytes> Scheduler::largest_elsewhere(StepId id, const Ask& ask) const {
  std::optional<Bytes> most;
  if (settings_.elsewhere.empty()) return most;
  for (const Resources& node : settings_.elsewhere[index_of(id)]) {
    if (ask.cpus <= node.cpus && ask.gpus <= node.gpus) most = std::max(most.value_or(Bytes{}), node.memory);
  }
  return most;
}

std::optional<std::string> Scheduler::why_unfit(StepId id, const Needs& needs) const {
  const Ask ask = declared_ask(needs);
  const std::optional<Bytes> here = rooms_.largest_memory(ask, Rooms::Among::all);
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
  for (const NodeInfo& node : settings_.nodes) {
    if (node.memory == *here) limit = node.memory_limit;
  }
  return fmt::format("needs {} of memory, but the largest node {}has {} ({} for tasks)",
                     to_string(ask.memory), *here < largest.memory ? "that could run it " : "",
                     to_string(limit), to_string(*here));
}

void Scheduler::follow_graph() {
  Graph::Changes& changes = graph_->changes();
  while (!changes.shaken.empty() || !changes.firmed.empty()) {
    if (!changes.shaken.empty()) on_shaken(std::exchange(changes.shaken, {}));
    for (const TaskId task : std::exchange(changes.firmed, {})) {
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
  if (place == Place::parked && tasks_[task].holder == Holder::self) parked_claims_.push_back(task);
  if (before == Place::with_peer) --steps_[index_of(task.step)].with_peer;
  if (place == Place::with_peer) ++steps_[index_of(task.step)].with_peer;
}

void Scheduler::on_task_ready(TaskId task) {
  if (graph_->progress(task) != Progress::ready) return;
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
  if (graph_->progress(task) != Progress::ready) return;
  if (graph_->parents(task) != parents) return on_task_ready(task);
  if (!step(task.step).command.inputs.empty()) inputs_[task] = input;
  enqueue(task);
}

std::string Scheduler::gather_path(TaskId task) const {
  return fmt::format("{}{:016x}.tsv", settings_.gather_prefix, graph_->gathered_key(task));
}

void Scheduler::issue_readings() {
  if (draining_ || paused_) return;
  std::erase_if(due_readings_, [&](TaskId task) {
    if (graph_->progress(task) == Progress::ready) {
      if (graph_->footing(task) != Footing::firm) return false;
      if (!holds_everything_ && tasks_[task].holder != Holder::self) return false;
      graph_->start(task);
      actions_.to_read.push_back(task);
    }
    set_place(task, Place::nowhere);
    return true;
  });
}

void Scheduler::park(TaskId task) {
  set_place(task, tasks_[task].holder == Holder::peer ? Place::with_peer : Place::parked);
  steps_[index_of(task.step)].parked = true;
}

void Scheduler::enqueue(TaskId task) {
  const TaskInfo& info = tasks_[task];
  if (info.holder == Holder::peer) return set_place(task, Place::with_peer);
  const Step& home = step(task.step);
  const bool plain = !info.has_past && home.item_needs.empty() && home.command.inputs.empty();
  Lane*& usual = steps_[index_of(task.step)].plain;
  Lane* lane = plain ? usual : nullptr;
  if (lane == nullptr) {
    const Needs needs = needs_[task];
    const Past past = info.has_past ? pasts_.at(task) : Past{};
    Ask least = declared_ask(needs);
    least.memory = std::max(least.memory, past.least_memory);
    if (!(rooms_.largest_memory(least, Rooms::Among::all) >= least.memory) &&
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
  const bool ours = holds_everything_ || info.holder == Holder::self;
  (ours ? lane->tasks : lane->unclaimed).push_back(task.index);
  set_place(task, ours ? Place::lane : Place::unclaimed);
  lanes_.list(*lane, starts_);
}

Bytes Scheduler::input_of(TaskId task) const {
  return step(task.step).command.inputs.empty() ? Bytes{} : inputs_[task];
}

Request Scheduler::request_for(TaskId task) const {
  const Needs needs = needs_[task];
  const Bytes input = input_of(task);
  const Past past = tasks_[task].has_past ? pasts_.at(task) : Past{};
  Request request{.ask = declared_ask(needs),
                  .exact = needs.memory || past.least_memory > Bytes{},
                  .forecast = {needs.time, model_->duration(task.step, input), past.longest},
                  .timeout = needs.timeout,
                  .max_memory = needs.max_memory};
  Ask& ask = request.ask;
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
  const Bytes guess = std::min({budget.memory, needs.max_memory.value_or(budget.memory),
                                rooms_.largest_memory(ask, Rooms::Among::usable).value_or(budget.memory)});
  const Bytes raised =
      std::min(past.least_memory, rooms_.largest_memory(ask, Rooms::Among::all).value_or(Bytes{}));
  ask.memory = std::max({ask.memory, guess, raised});
  ask.share = budget.share;
  request.costly_guess = budget.guess && !request.exact &&
                         rooms_.share_of(ask) > 1.5 * rooms_.share_of({.cpus = ask.cpus, .gpus = ask.gpus});

  if (request.timeout && step(task.step).command.resumable) {
    request.timeout = std::max(*request.timeout - past.spent, Duration{1});
  }
  return request;
}

std::optional<TaskId> Scheduler::front(Lane& lane, Place place) {
  std::deque<std::uint32_t>& queue = place == Place::lane ? lane.tasks : lane.unclaimed;
  for (; !queue.empty(); queue.pop_front()) {
    const TaskId task{lane.step, queue.front()};
    const TaskInfo& info = tasks_[task];
    if (info.place != place) continue;
    if (graph_->progress(task) != Progress::ready) {
      set_place(task, Place::nowhere);
    } else if (!info.has_past || lane.special) {
      return task;
    }
  }
  return std::nullopt;
}

const Request& Scheduler::request_of(Lane& lane, TaskId task) {
  const std::uint64_t version = model_->version(lane.step);
  if (!lane.request_for || version != lane.model_version ||
      (!lane.uniform && lane.request_for != task.index)) {
    lane.request = request_for(task);
    lane.request_for = task.index;
    lane.model_version = version;
  }
  return lane.request;
}

}  // namespace packrun
