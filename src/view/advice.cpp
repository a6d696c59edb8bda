#include "packrun/view/advice.h"

#include <algorithm>

#include "packrun/base/text.h"
#include "view/failures.h"
#include "view/findings.h"

namespace packrun::view {
namespace {

/// Nobody tunes a run that did nothing, or a short one on their own machine that had room enough.
bool worth_advice(const view::Figures& figures, const store::RunHistory* latest) {
  const auto run = std::find_if(figures.runs.begin(), figures.runs.end(),
                                [&](const view::RunFigures& each) { return each.run == latest; });
  if (run == figures.runs.end() || run->attempts == 0) return false;
  return !latest->started.owner.job.empty() || run->elapsed() >= std::chrono::minutes(1) ||
         std::any_of(figures.steps.begin(), figures.steps.end(),
                     [](const view::StepFigures& step) { return step.memory_stops > 0; });
}

}  // namespace

std::vector<std::string> advice_lines(const store::History& history) {
  constexpr std::size_t kMostFindings = 5;
  constexpr std::size_t kMostTables = 4;
  const view::Snapshot snapshot{.history = history, .live = std::vector<bool>(history.runs.size(), false)};
  const view::Figures figures = view::figures_of(snapshot);
  if (!worth_advice(figures, history.latest_run())) return {};
  const view::Advice advice = view::advise(figures, history);

  std::vector<std::string> lines;
  for (const auto& finding : advice.findings) {
    if (finding.notable && lines.size() < kMostFindings) lines.push_back(printable(finding.text) + ".");
  }
  if (lines.empty()) return lines;
  lines.emplace_back("For next time (`packrun report` has more):");
  // The job's figures hold only with the steps' new budgets, so those go with it.
  const bool new_job = advice.settings.front().notable;
  std::size_t tables = 0;
  for (const bool notable : {true, false}) {
    for (const auto& settings : advice.settings) {
      if (settings.notable != notable || (!notable && !new_job) || ++tables > kMostTables) continue;
      lines.push_back(printable("  " + settings.table + " " + join(settings.lines, ", ")));
    }
  }
  return lines;
}

std::vector<std::string> failure_lines(const store::History& history, const std::string& state_folder) {
  constexpr std::size_t kMostGroups = 3;
  constexpr std::size_t kLogLines = 5;
  auto groups = view::group_failures({.history = history,
                                      .state_folder = state_folder,
                                      .live = std::vector<bool>(history.runs.size(), false)});
  groups.resize(std::min(groups.size(), kMostGroups));
  std::vector<std::string> lines;
  for (const view::FailureGroup& group : groups) {
    lines.push_back("Failed: " + printable(group.title()));
    for (std::size_t n = std::min(group.log.size(), kLogLines); n > 0; --n) {
      lines.push_back("  | " + group.log[group.log.size() - n]);
    }
  }
  return lines;
}

}  // namespace packrun::view
