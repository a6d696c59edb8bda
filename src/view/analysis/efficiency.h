#pragma once

#include <optional>
#include <string>
#include <vector>

#include "view/analysis/usage.h"

// Compares what was asked for with what was used, as `seff` does, and suggests new settings.
namespace packrun::view {

// Right-sizing: what steps and jobs should ask for next time, from their recorded usage.
// `packrun plan` answers the same question by simulation, in simulate/recommend.cpp.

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

struct EfficiencyNote {
  std::string topic;  ///< A heading such as `Memory used`, or a step's name.
  std::string text;
  bool notable = false;         ///< True if the user should change something.
  std::optional<double> share;  ///< The fraction of a job's resource that was used.
};

/// Lines for one table of the workflow file.
struct SuggestedTable {
  std::string table;  ///< `[steps.segment]`
  std::vector<std::string> lines;
  bool notable = false;
};

struct EfficiencyReport {
  std::vector<EfficiencyNote> notes;  ///< Notes on jobs come before those on steps.
  std::vector<SuggestedTable> settings;
  std::vector<std::string> jobs;  ///< The ids of the jobs that were assessed.
};

EfficiencyReport assess_efficiency(const WorkflowUsage& usage, const store::History& history);

}  // namespace packrun::view
