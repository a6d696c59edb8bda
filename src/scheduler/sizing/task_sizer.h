#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "packrun/graph/job_scope.h"
#include "packrun/graph/task_catalog.h"
#include "packrun/scheduler/attempt.h"
#include "packrun/scheduler/usage_estimator.h"
#include "scheduler/placement/deadline.h"
#include "scheduler/placement/resource_pool.h"

namespace packrun::scheduler {

/// TaskCatalog::declared_resources(), with a cache so that an item's values are not parsed at each look.
class DeclaredResourcesCache {
 public:
  explicit DeclaredResourcesCache(const graph::TaskCatalog& catalog) : catalog_(&catalog) {}

  /// Reads what the tasks ask for. Throws as TaskCatalog::declared_resources() does.
  void add(const graph::TaskRange& range);
  workflow::DeclaredResources operator[](TaskId task) const;
  void preload_place(TaskId task) const;

 private:
  /// Where tasks differ in more ways than this, the rest are parsed when asked for.
  static constexpr std::uint16_t kUncached = UINT16_MAX;

  const graph::TaskCatalog* catalog_;
  graph::PerTask<std::uint16_t> places_;  // Only for steps whose tasks differ.
  std::vector<workflow::DeclaredResources> distinct_;
  std::map<std::array<std::int64_t, 10>, std::uint16_t> index_;
};

/// What one task would be started with now.
struct TaskRequest {
  ResourceRequest resources;
  bool exact = false;  ///< Its memory is declared or was raised for it, so no other figure will do.
  /// Its memory is a `memory_hint` that no task has tested, and takes more of the job than its CPUs do.
  bool costly_guess = false;
  DurationForecast forecast;
  std::optional<Duration> timeout;
  std::optional<Bytes> max_memory;
};

/// Works out what each task asks for: from what it declares, what its step's other tasks used, and how its
/// own earlier attempts ended.
class TaskSizer {
 public:
  TaskSizer(const graph::TaskCatalog& catalog, UsageEstimator& estimator, const ResourcePool& pool,
            const graph::JobScope& scope)
      : catalog_(&catalog),
        workflow_(catalog.workflow()),
        estimator_(estimator),
        pool_(pool),
        scope_(scope),
        declared_(catalog),
        warned_of_overrun_(workflow_.steps.size()) {}

  /// Takes up new tasks of a workflow step. Throws UserError for a resource value that cannot be parsed.
  void add(const graph::TaskRange& range);

  workflow::DeclaredResources declared(TaskId task) const { return declared_[task]; }
  void preload_declared(TaskId task) const { declared_.preload_place(task); }
  /// The total size of the task's inputs.
  Bytes input(TaskId task) const { return has_inputs(task.step) ? inputs_[task] : Bytes{}; }
  void set_input(TaskId task, Bytes size);

  bool is_retry(TaskId task) const { return !retry_states_.empty() && retry_states_.contains(task); }
  RetryState retry_state(TaskId task) const { return is_retry(task) ? retry_states_.at(task) : RetryState{}; }
  RetryState& edit_retry_state(TaskId task) { return retry_states_[task]; }
  void clear_retry_state(TaskId task) { retry_states_.erase(task); }

  TaskRequest request(TaskId task) const;
  /// Shows the usage estimator an attempt that has ended. Returns a warning for the user, once a step.
  std::optional<std::string> learn(const Attempt& attempt);
  /// What the estimator would give the task after this attempt was stopped for memory.
  Bytes raised_budget(const Attempt& attempt) const;

  /// The most memory that the task, or each of its ranks, could have in this job or another shape's.
  Bytes largest_memory_for(TaskId task) const;
  /// True if the task has outgrown this job's nodes, or never fitted them, and another shape may run it.
  bool needs_another_shape(TaskId task) const;
  /// Why no node of any shape can run such a task, if none can.
  std::optional<std::string> why_unfit(StepId step, const workflow::DeclaredResources& declared) const;
  bool needs_absent_gpu(TaskId task) const { return declared(task).gpus > 0 && pool_.largest().gpus == 0; }

 private:
  bool has_inputs(StepId step) const { return !workflow_.step(step).command.inputs.empty(); }
  std::optional<Bytes> largest_elsewhere(StepId step, const ResourceRequest& request) const;
  std::string why_node_unfit(const ResourceRequest& wanted) const;
  std::string why_too_few_nodes(const ResourceRequest& wanted) const;
  Observation observation_of(const Attempt& attempt) const;

  const graph::TaskCatalog* catalog_;
  const workflow::Workflow& workflow_;
  UsageEstimator& estimator_;
  const ResourcePool& pool_;
  const graph::JobScope& scope_;
  DeclaredResourcesCache declared_;
  graph::PerTask<Bytes> inputs_;  // Covers only the steps that have inputs.
  std::unordered_map<TaskId, RetryState, graph::TaskIdHash> retry_states_;
  std::vector<bool> warned_of_overrun_;  // By step.
};

}  // namespace packrun::scheduler
