#pragma once

#include <optional>
#include <string>
#include <vector>

#include "view/analysis/usage.h"

// Right-sizing: what steps and jobs should ask for next time, from their recorded usage.
// `packrun plan` answers the same question by simulation, in simulate/recommend.cpp.
namespace packrun::view {

/// What a step should declare for each task.
struct StepSizing {
  std::optional<Bytes> memory;
  std::optional<Duration> time;
  int cpus = 1;
};

/// One job that would run a shape's share of the whole workflow.
struct JobSizing {
  const RunUsage* basis = nullptr;  ///< The run that it is worked out from.
  int nodes = 1;
  Resources node;
  std::optional<Duration> time;  ///< Unknown while much of the work is in steps that have no done task.
};

StepSizing size_step(const StepUsage& step);
/// One for each shape of job that has run tasks.
std::vector<JobSizing> size_jobs(const WorkflowUsage& usage, const store::History& history);

}  // namespace packrun::view
