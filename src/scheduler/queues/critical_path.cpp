#include "scheduler/queues/critical_path.h"

#include <algorithm>

namespace packrun::scheduler {

void CriticalPath::update() {
  std::optional<Duration> longest;
  std::vector<std::optional<Duration>> known;
  for (const workflow::Step& step : catalog_.workflow().steps) {
    known.push_back(step.resources.time ? step.resources.time
                                        : estimator_.mean_duration(id_at<StepId>(known.size())));
    longest = std::max(longest, known.back());
  }
  std::ranges::fill(steps_, StepTimes{});
  for (std::size_t i = 0; i < known.size(); ++i) steps_[i].typical = known[i].value_or(longest.value_or(1s));
  for (auto step = catalog_.order().rbegin(); step != catalog_.order().rend(); ++step) {
    const StepTimes& times = steps_[index_of(*step)];
    for (const StepId parent : catalog_.step(*step).after) {
      Duration& after = steps_[index_of(parent)].after;
      after = std::max(after, times.typical + times.after);
    }
  }
}

}  // namespace packrun::scheduler
