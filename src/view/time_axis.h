#pragma once

#include <vector>

#include "view/figures.h"

namespace packrun::view {

/// The time in which runs worked, end to end: days in a queue between two jobs take no room on it.
class TimeAxis {
 public:
  /// One run, or several that overlap.
  struct Section {
    WallTime began;
    WallTime ended;
    double from = 0;  ///< In seconds along the axis.
  };

  explicit TimeAxis(std::vector<const RunFigures*> runs);

  const std::vector<Section>& sections() const { return sections_; }
  double seconds() const { return seconds_; }
  /// Seconds along the axis. `time` is within one of the runs.
  double place(WallTime time) const;

 private:
  std::vector<Section> sections_;
  double seconds_ = 0;
};

}  // namespace packrun::view
