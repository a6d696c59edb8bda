#pragma once

#include <optional>
#include <string>
#include <vector>

#include "packrun/base/units.h"
#include "packrun/workflow/workflow.h"

namespace packrun::submit {

/// The declared resources of some of a step's tasks, which a job must be large enough for.
struct TaskDemand {
  std::string task;     ///< The name of one such task.
  Resources resources;  ///< With no memory where the budget is learned.
  Bytes hint;           ///< Where a learned budget starts.
  Duration time{};      ///< Zero if unknown, or if the task can be carried on in another job.
};

/// By StepId: each distinct demand that no other of the step exceeds in every way.
using StepDemands = std::vector<std::vector<TaskDemand>>;

/// Items that are read only during the run are not seen.
StepDemands task_demands(const workflow::Workflow& workflow);

/// What a node leaves for tasks. No memory stands for what the scheduler decides, and counts as unlimited.
Resources usable_resources(const Resources& node);

/// The least memory limit that leaves `for_tasks` beside packrun's reserve, rounded up to a handy figure.
Bytes limit_for(Bytes for_tasks);

}  // namespace packrun::submit
