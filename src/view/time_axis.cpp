#include "view/time_axis.h"

#include <algorithm>

namespace packrun::view {

TimeAxis::TimeAxis(std::vector<const RunFigures*> runs) {
  std::sort(runs.begin(), runs.end(),
            [](const RunFigures* a, const RunFigures* b) { return a->run->started.at < b->run->started.at; });
  for (const RunFigures* run : runs) {
    const WallTime began = run->run->started.at;
    if (sections_.empty() || began > sections_.back().ended) sections_.push_back({began, began, seconds_});
    Section& section = sections_.back();
    section.ended = std::max(section.ended, run->end);
    seconds_ = section.from + to_seconds(section.ended - section.began);
  }
}

double TimeAxis::place(WallTime time) const {
  const auto section = std::partition_point(sections_.begin(), sections_.end(),
                                            [&](const Section& each) { return each.ended < time; });
  return section == sections_.end() ? seconds_ : section->from + to_seconds(time - section->began);
}

}  // namespace packrun::view
