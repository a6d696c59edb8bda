#pragma once

#include <cstdint>
#include <vector>

#include "scheduler/queues/ready_queues.h"

namespace packrun::scheduler {

/// Takes tasks from the graph to the ready queues. On the way it finds those that fit no node, has inputs
/// measured and PACKRUN_DONE written, and starts expansions.
class TaskIntake {
 public:
  TaskIntake(graph::TaskGraph& graph, TaskSizer& sizer, ReadyQueues& queues, Actions& actions)
      : graph_(graph),
        workflow_(graph.catalog().workflow()),
        sizer_(sizer),
        queues_(queues),
        actions_(actions),
        warned_of_unfit_(workflow_.steps.size()) {}

  /// Takes up tasks that were added to the graph.
  void add(const std::vector<graph::TaskRange>& ranges);
  void on_ready(TaskId task);
  /// As Scheduler::prepared().
  void prepared(TaskId task, Hash parents, Bytes input);
  /// True while a preparation or an expansion is under way.
  bool is_busy() const;

  /// Starts the ready expansions whose parents are committed, and that this run has claimed.
  void start_expansions();
  const std::vector<TaskId>& ready_expansions() const { return ready_expansions_; }

  /// Reports the ready tasks that fit no node. While the workflow is shared, another job may yet run them.
  void report_unfit_tasks();
  /// Fails those tasks in the graph. Returns whether there were any.
  bool fail_unfit_tasks();

 private:
  bool is_expansion(StepId step) const { return index_of(step) >= workflow_.steps.size(); }
  void find_unfit(const graph::TaskRange& range);
  void report_unfit(TaskId task);

  graph::TaskGraph& graph_;
  const workflow::Workflow& workflow_;
  TaskSizer& sizer_;
  ReadyQueues& queues_;
  Actions& actions_;
  std::vector<TaskId> ready_expansions_;
  std::vector<TaskId> unfit_;
  std::vector<bool> warned_of_unfit_;  // By step.
  std::int64_t preparing_ = 0;
};

}  // namespace packrun::scheduler
