#include "scheduler/sizing/task_sizer.h"

#include <fmt/core.h>

#include <algorithm>

#include "packrun/base/cpu_cache.h"
#include "packrun/base/text.h"

namespace packrun::scheduler {
namespace {

using Among = ResourcePool::Among;

ResourceRequest as_declared(const workflow::DeclaredResources& declared) {
  return {.cpus = declared.cpus,
          .memory = declared.memory.value_or(Bytes{}),
          .gpus = declared.gpus,
          .gpu_memory = declared.gpu_memory.value_or(Bytes{}),
          .ranks = declared.ranks};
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
  const Bytes estimate =
      std::min({budget.memory, declared.max_memory.value_or(budget.memory),
                pool_.largest_memory(wanted, Among::usable, budget.memory).value_or(budget.memory)});
  const Bytes raised = pool_.largest_memory(wanted, Among::all, retry.least_memory).value_or(Bytes{});
  wanted.memory = std::max({wanted.memory, estimate, raised});
  if (retry.nodes_lost >= kMostNodesLost - 1)
    wanted.memory = std::max(wanted.memory, pool_.largest_memory(wanted, Among::usable).value_or(Bytes{}));
  wanted.cpu_share = budget.cpu_share;
  if (wanted.ranks) wanted.most_nodes = pool_.nodes_needed(wanted);
  request.costly_guess =
      budget.untested_hint && !request.exact &&
      pool_.dominant_share(wanted) >
          1.5 * pool_.dominant_share({.cpus = wanted.cpus, .gpus = wanted.gpus, .ranks = wanted.ranks});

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
  return catalog_->step(id).name +
         ": tasks keep using more than the `memory` they declare, so its later tasks get more";
}

Bytes TaskSizer::raised_budget(const Attempt& attempt) const {
  return estimator_.raised(attempt.id.task.step, observation_of(attempt));
}

std::optional<Bytes> TaskSizer::largest_elsewhere(StepId step, const ResourceRequest& request) const {
  std::optional<Bytes> most;
  if (scope_.elsewhere.empty()) return most;
  for (const auto& [node, count] : scope_.elsewhere[index_of(step)]) {
    const std::optional<int> each = request.ranks.on_each_of(count);
    if (each && count_that_fit({.cpus = request.cpus, .gpus = request.gpus}, node) >= *each)
      most = std::max(most.value_or(Bytes{}), node.memory / *each);
  }
  return most;
}

Bytes TaskSizer::largest_memory_for(TaskId task) const {
  const workflow::DeclaredResources declared = declared_[task];
  const ResourceRequest bare{.cpus = declared.cpus, .gpus = declared.gpus, .ranks = declared.ranks};
  return std::max(pool_.largest_memory(bare, Among::all), largest_elsewhere(task.step, bare))
      .value_or(Bytes{});
}

bool TaskSizer::needs_another_shape(TaskId task) const {
  const ResourceRequest declared = as_declared(declared_[task]);
  const Bytes needed = std::max(declared.memory, retry_state(task).least_memory);
  return pool_.largest_memory(declared, Among::all, needed) < needed &&
         largest_elsewhere(task.step, declared) >= declared.memory;
}

std::optional<std::string> TaskSizer::why_unfit(StepId step,
                                                const workflow::DeclaredResources& declared) const {
  const ResourceRequest whole = as_declared(declared);
  if (pool_.could_hold(whole, Among::all) || largest_elsewhere(step, whole) >= whole.memory)
    return std::nullopt;
  if (!whole.ranks) return why_node_unfit(whole);
  const int together = whole.ranks.least_on_a_node();
  if (const ResourceRequest part = whole.on_one_node(together); !pool_.could_hold(part, Among::all)) {
    return fmt::format("has {}, and {} {}", to_string(whole.ranks),
                       together == 1 ? "each rank" : fmt::format("each node's share of {}", together),
                       why_node_unfit(part));
  }
  return why_too_few_nodes(whole);
}

std::string TaskSizer::why_too_few_nodes(const ResourceRequest& wanted) const {
  int held = 0;
  int most = 1;
  for (std::size_t i = 0; i < pool_.size(); ++i) {
    const int taken = wanted.ranks.taken_by(pool_.capacity(id_at<NodeId>(i), wanted));
    held += taken;
    most = std::max(most, taken);
  }
  std::string each = count_of(wanted.cpus, "CPU");
  if (wanted.memory > Bytes{}) each += ", " + to_string(wanted.memory);
  if (wanted.gpus > 0) each += ", " + count_of(wanted.gpus, "GPU");
  return fmt::format(
      "needs {} ({} each), but the job has room for {} on its {}; a job of {} such nodes would fit it",
      to_string(wanted.ranks), each, held, count_of(static_cast<std::int64_t>(pool_.size()), "node"),
      divide_up(wanted.ranks.count, most));
}

std::string TaskSizer::why_node_unfit(const ResourceRequest& wanted) const {
  const std::optional<Bytes> here = pool_.largest_memory(wanted, Among::all);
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
    const auto [entry, is_new] = index_.try_emplace(
        {declared.cpus, declared.gpus, key_of(declared.memory), key_of(declared.memory_hint),
         key_of(declared.max_memory), key_of(declared.gpu_memory), key_of(declared.time),
         key_of(declared.timeout), declared.ranks.count, declared.ranks.nodes},
        static_cast<std::uint16_t>(distinct_.size()));
    if (is_new) distinct_.push_back(declared);
    places_[task] = entry->second;
  }
}

void DeclaredResourcesCache::preload_place(TaskId task) const {
  if (!catalog_->workflow().step(task.step).item_resources.empty()) preload(places_[task]);
}

workflow::DeclaredResources DeclaredResourcesCache::operator[](TaskId task) const {
  const bool alike = catalog_->workflow().step(task.step).item_resources.empty();
  return alike || places_[task] == kUncached ? catalog_->declared_resources(task) : distinct_[places_[task]];
}

}  // namespace packrun::scheduler
