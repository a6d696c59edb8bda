#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

namespace packrun::view {

/// A sum of step functions over time, averaged in bins of equal length. It stores differences between
/// neighbouring bins, so adding an interval takes constant time.
class TimeBins {
 public:
  explicit TimeBins(std::size_t count) : deltas_(count + 2) {}

  /// `from` and `to` are fractions of the whole time.
  void add(double from, double to, double amount) {
    if (to <= from) return;
    add_delta(from, amount);
    add_delta(to, -amount);
  }

  std::vector<double> averages() const {
    std::vector<double> levels;
    double level = 0;
    for (std::size_t bin = 0; bin + 2 < deltas_.size(); ++bin) {
      level += deltas_[bin];
      levels.push_back(std::max(level, 0.0));
    }
    return levels;
  }

  double highest() const {
    const auto levels = averages();
    return *std::max_element(levels.begin(), levels.end());
  }

 private:
  void add_delta(double at, double amount) {
    const double place = std::clamp(at, 0.0, 1.0) * static_cast<double>(deltas_.size() - 2);
    const auto bin = static_cast<std::size_t>(place);
    const double late = place - static_cast<double>(bin);
    deltas_[bin] += amount * (1 - late);
    deltas_[bin + 1] += amount * late;
  }

  std::vector<double> deltas_;  // Each bin's level less that of the one before.
};

}  // namespace packrun::view
