#include "outcome.h"

#include <fmt/core.h>

#include <algorithm>

#include "packrun/base/text.h"

namespace packrun {
namespace {

Wait wait_for(Holdup::Cause cause) {
  switch (cause) {
    case Holdup::Cause::cpus:
      return Wait::cpus;
    case Holdup::Cause::memory:
      return Wait::memory;
    case Holdup::Cause::gpu:
      return Wait::gpu;
    case Holdup::Cause::counter:
      return Wait::counter;
    case Holdup::Cause::stagger:
      return Wait::stagger;
    case Holdup::Cause::time:
      return Wait::time;
    case Holdup::Cause::other_job:
      break;
  }
  return Wait::other_job;
}

}  // namespace

Tally count_tasks(const Graph& graph) {
  Tally tally;
  for (const StepId step : graph.catalog().order()) {
    const auto count = [&](Progress progress) { return graph.count(step, progress); };
    tally.failed += count(Progress::failed);
    tally.total += count(Progress::waiting) + count(Progress::ready) + count(Progress::running) +
                   count(Progress::provisional) + count(Progress::failed);
    // A reading counts only while it is to come, or if it failed.
    if (graph.catalog().stage(step).reads) continue;
    tally.done += count(Progress::done);
    tally.blocked += count(Progress::blocked);
    tally.total += count(Progress::done) + count(Progress::blocked);
  }
  return tally;
}

Conclusion conclude(const Workflow& workflow, const Situation& situation) {
  if (situation.tally.remaining() == 0) {
    return {situation.tally.failed > 0 ? ExitStatus::failed : ExitStatus::ok};
  }
  if (situation.hit_max_failures) {
    return {ExitStatus::failed, fmt::format("`max_failures` is {}", workflow.max_failures.value_or(0))};
  }
  if (!situation.stopped_by.empty()) return {ExitStatus::stopped_early, situation.stopped_by};

  const std::vector<Holdup>& holdups = situation.holdups;
  const auto lacks_time = [](const Holdup& holdup) { return holdup.cause == Holdup::Cause::time; };
  if (std::any_of(holdups.begin(), holdups.end(),
                  [&](const Holdup& holdup) { return lacks_time(holdup) && !holdup.limit_needed; })) {
    return {ExitStatus::stopped_early, "the job's time is nearly up"};
  }
  if (situation.others_live) return {ExitStatus::ok, "other jobs have the rest", true};
  const auto longest = std::max_element(holdups.begin(), holdups.end(), [](const Holdup& a, const Holdup& b) {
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

std::vector<record::StepWait> step_waits(const std::vector<Holdup>& holdups) {
  std::vector<record::StepWait> waits;
  waits.reserve(holdups.size());
  for (const Holdup& holdup : holdups) {
    waits.push_back({static_cast<std::uint32_t>(holdup.step), wait_for(holdup.cause), holdup.detail});
  }
  return waits;
}

}  // namespace packrun
