#include "scheduler/sizing/task_sizer.h"

#include <fmt/core.h>

#include <algorithm>

#include "packrun/base/text.h"

namespace packrun::scheduler {
namespace {

using Among = ResourcePool::Among;

ResourceRequest as_declared(const workflow::DeclaredResources& declared) {
  return {.cpus = declared.cpus,
          .memory = declared.memory.value_or(Bytes{}),
          .gpus = declared.gpus,
          .gpu_memory = declared.gpu_memory.value_or(Bytes{})};
}

}  // namespace

void TaskSizer::add(const graph::TaskRange& range) {
  if (has_inputs(range.step)) inputs_.cover(range);
  declared_.add(range);
}

void TaskSizer::set_input(TaskId task, Bytes size) {
  if (has_inputs(task.step)) inputs_[task] = size;
}

TaskRequest TaskSizer::request(TaskId task) const {
  const workflow::DeclaredResources declared = declared_[task];
  const RetryState retry = retry_state(task);
  TaskRequest request{.resources = as_declared(declared),
                      .exact = declared.memory || retry.least_memory > Bytes{},
                      .forecast = {declared.time, estimator_.duration(task.step, input(task)), retry.longest},
                      .timeout = declared.timeout,
                      .max_memory = declared.max_memory};
  ResourceRequest& wanted = request.resources;
  if (wanted.gpu_memory > Bytes{}) {
    wanted.gpu_memory = std::max(wanted.gpu_memory, retry.least_gpu_memory);
    if (retry.gpu_alone || retry.least_gpu_memory > pool_.largest_device()) wanted.gpu_memory = {};
  }

  Budget budget = estimator_.budget(task.step, declared, input(task));
  if (budget.cpu_share && declared.max_memory) {
    budget = {std::max(budget.memory, pool_.total().memory / std::max(pool_.total().cpus, 1) * wanted.cpus)};
  }
  // An estimate, or a figure from a job with larger nodes, must not keep the task from being tried here.
  const Bytes estimate = std::min({budget.memory, declared.max_memory.value_or(budget.memory),
                                   pool_.largest_memory(wanted, Among::usable).value_or(budget.memory)});
  const Bytes raised =
      std::min(retry.least_memory, pool_.largest_memory(wanted, Among::all).value_or(Bytes{}));
  wanted.memory = std::max({wanted.memory, estimate, raised});
  if (retry.nodes_lost >= kMostNodesLost - 1)
    wanted.memory = std::max(wanted.memory, pool_.largest_memory(wanted, Among::usable).value_or(Bytes{}));
  wanted.cpu_share = budget.cpu_share;
  request.costly_guess =
      budget.untested_hint && !request.exact &&
      pool_.dominant_share(wanted) > 1.5 * pool_.dominant_share({.cpus = wanted.cpus, .gpus = wanted.gpus});

  if (request.timeout && workflow_.step(task.step).command.resumable) {
    request.timeout = std::max(*request.timeout - retry.spent, Duration{1});
  }
  return request;
}

Observation TaskSizer::observation_of(const Attempt& attempt) const {
  const workflow::DeclaredResources declared = declared_[attempt.id.task];
  return {.ending = attempt.ended.ending,
          .input = input(attempt.id.task),
          .budget = attempt.reservation.memory,
          .peak = attempt.ended.peak,
          .elapsed = attempt.ended.elapsed,
          .declared = declared.memory,
          .hint = declared.memory_hint};
}

std::optional<std::string> TaskSizer::learn(const Attempt& attempt) {
  const StepId id = attempt.id.task.step;
  const workflow::Step& step = workflow_.step(id);
  Observation seen = observation_of(attempt);
  if (step.command.resumable) seen.elapsed += retry_state(attempt.id.task).spent;
  estimator_.observe(id, seen);
  if (!estimator_.outgrew_declared(id) || warned_of_overrun_[index_of(id)]) return std::nullopt;
  warned_of_overrun_[index_of(id)] = true;
  return step.name() + ": tasks keep using more than the `memory` they declare, so its later tasks get more";
}

Bytes TaskSizer::raised_budget(const Attempt& attempt) const {
  return estimator_.raised(attempt.id.task.step, observation_of(attempt));
}

std::optional<Bytes> TaskSizer::largest_elsewhere(StepId step, const ResourceRequest& request) const {
  std::optional<Bytes> most;
  if (scope_.elsewhere.empty()) return most;
  for (const Resources& node : scope_.elsewhere[index_of(step)]) {
    if (request.cpus <= node.cpus && request.gpus <= node.gpus)
      most = std::max(most.value_or(Bytes{}), node.memory);
  }
  return most;
}

Bytes TaskSizer::largest_memory_for(TaskId task) const {
  const workflow::DeclaredResources declared = declared_[task];
  const ResourceRequest bare{.cpus = declared.cpus, .gpus = declared.gpus};
  return std::max(pool_.largest_memory(bare, Among::all), largest_elsewhere(task.step, bare))
      .value_or(Bytes{});
}

bool TaskSizer::needs_another_shape(TaskId task) const {
  const ResourceRequest declared = as_declared(declared_[task]);
  return pool_.largest_memory(declared, Among::all) <
             std::max(declared.memory, retry_state(task).least_memory) &&
         largest_elsewhere(task.step, declared) >= declared.memory;
}

std::optional<std::string> TaskSizer::why_unfit(StepId step,
                                                const workflow::DeclaredResources& declared) const {
  const ResourceRequest wanted = as_declared(declared);
  const std::optional<Bytes> here = pool_.largest_memory(wanted, Among::all);
  if (here >= wanted.memory || largest_elsewhere(step, wanted) >= wanted.memory) return std::nullopt;
  const Resources largest = pool_.largest();
  if (wanted.cpus > largest.cpus) {
    return fmt::format("needs {}, but the largest node has {}", count_of(wanted.cpus, "CPU"), largest.cpus);
  }
  if (wanted.gpus > largest.gpus) {
    return fmt::format("needs {}, but the most on any node is {}", count_of(wanted.gpus, "GPU"),
                       largest.gpus);
  }
  if (pool_.largest_device() > Bytes{} && wanted.gpu_memory > pool_.largest_device()) {
    return fmt::format("needs {} of GPU memory, but the largest GPU has {}", to_string(wanted.gpu_memory),
                       to_string(pool_.largest_device()));
  }
  if (!here) {
    return fmt::format("needs {} and {}, but no node has both", count_of(wanted.cpus, "CPU"),
                       count_of(wanted.gpus, "GPU"));
  }
  Bytes limit;
  for (std::size_t i = 0; i < pool_.size(); ++i) {
    if (const auto& node = pool_.info(id_at<NodeId>(i)); node.memory == *here) limit = node.memory_limit;
  }
  return fmt::format("needs {} of memory, but the largest node {}has {} ({} for tasks)",
                     to_string(wanted.memory), *here < largest.memory ? "that could run it " : "",
                     to_string(limit), to_string(*here));
}

void DeclaredResourcesCache::add(const graph::TaskRange& range) {
  if (catalog_->workflow().step(range.step).item_resources.empty()) return;
  places_.cover(range);
  const auto key_of = [](const auto& amount) -> std::int64_t { return amount ? amount->count() : -1; };
  for (const TaskId task : range) {
    places_[task] = kUncached;
    if (distinct_.size() == kUncached) continue;
    const workflow::DeclaredResources declared = catalog_->declared_resources(task);
    const auto [entry, is_new] =
        index_.try_emplace({declared.cpus, declared.gpus, key_of(declared.memory),
                            key_of(declared.memory_hint), key_of(declared.max_memory),
                            key_of(declared.gpu_memory), key_of(declared.time), key_of(declared.timeout)},
                           static_cast<std::uint16_t>(distinct_.size()));
    if (is_new) distinct_.push_back(declared);
    places_[task] = entry->second;
  }
}

workflow::DeclaredResources DeclaredResourcesCache::operator[](TaskId task) const {
  const bool alike = catalog_->workflow().step(task.step).item_resources.empty();
  return alike || places_[task] == kUncached ? catalog_->declared_resources(task) : distinct_[places_[task]];
}

}  // namespace packrun::scheduler
