#pragma once

#include <optional>
#include <string>
#include <vector>

#include "view/analysis/usage.h"

// Compares what was asked for with what was used, as `seff` does, and suggests new settings.
namespace packrun::view {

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
