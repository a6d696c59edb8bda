#include "controller/run_result.h"

#include <fmt/core.h>

#include <algorithm>

#include "packrun/base/text.h"

namespace packrun::controller {

RunProgress count_tasks(const graph::TaskGraph& graph) {
  RunProgress tally;
  for (const StepId step : graph.catalog().order()) {
    const auto count = [&](graph::TaskPhase progress) { return graph.count(step, progress); };
    tally.failed += count(graph::TaskPhase::failed);
    tally.pending += count(graph::TaskPhase::waiting) + count(graph::TaskPhase::ready) +
                     count(graph::TaskPhase::running) + count(graph::TaskPhase::provisional);
    // A reading counts only while it is to come, or if it failed.
    if (graph.catalog().step(step).expands) continue;
    tally.done += count(graph::TaskPhase::done);
    tally.blocked += count(graph::TaskPhase::blocked);
  }
  return tally;
}

RunResult conclude(const workflow::Workflow& workflow, const Situation& situation) {
  if (situation.tally.remaining() == 0) {
    return {situation.tally.failed > 0 ? ExitStatus::failed : ExitStatus::ok};
  }
  if (situation.hit_max_failures) {
    return {ExitStatus::failed, fmt::format("`max_failures` is {}", workflow.max_failures.value_or(0))};
  }
  if (!situation.stopped_by.empty()) return {ExitStatus::stopped_early, situation.stopped_by};

  const std::vector<scheduler::PendingStep>& holdups = situation.holdups;
  const auto lacks_time = [](const scheduler::PendingStep& holdup) {
    return holdup.reason == graph::PendingReason::time;
  };
  if (std::any_of(holdups.begin(), holdups.end(), [&](const scheduler::PendingStep& holdup) {
        return lacks_time(holdup) && !holdup.limit_needed;
      })) {
    return {ExitStatus::stopped_early, "the job's time is nearly up"};
  }
  if (situation.others_live) return {ExitStatus::ok, "other jobs have the rest", true};
  const auto longest = std::max_element(holdups.begin(), holdups.end(),
                                        [](const scheduler::PendingStep& a, const scheduler::PendingStep& b) {
                                          return a.limit_needed < b.limit_needed;
                                        });
  if (longest == holdups.end()) return {ExitStatus::stopped_early, "the rest cannot start in this job"};
  const std::string& step = workflow.step(longest->step).name();
  if (longest->limit_needed) {
    return {ExitStatus::stopped_early,
            fmt::format("only tasks longer than a whole job remain: `{}` {}. Ask for a time limit of {} or "
                        "more, or make the step `resumable`",
                        step, longest->detail, to_string(*longest->limit_needed))};
  }
  const bool for_other_shapes = !workflow.jobs.empty();
  return {for_other_shapes && situation.in_submission ? ExitStatus::ok : ExitStatus::stopped_early,
          fmt::format("`{}`: {}", step, longest->detail), for_other_shapes};
}

std::vector<record::PendingStep> step_waits(const std::vector<scheduler::PendingStep>& holdups) {
  std::vector<record::PendingStep> waits;
  waits.reserve(holdups.size());
  for (const scheduler::PendingStep& holdup : holdups) {
    waits.push_back({static_cast<std::uint32_t>(holdup.step), holdup.reason, holdup.detail});
  }
  return waits;
}

}  // namespace packrun::controller
