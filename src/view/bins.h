#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

namespace packrun::view {

/// Averages over equal parts of a span, of amounts that each hold for a while. Adding costs the same
/// however long the while is.
class Bins {
 public:
  explicit Bins(std::size_t count) : steps_(count + 2) {}

  /// `from` and `to` are fractions of the span.
  void add(double from, double to, double amount) {
    if (to <= from) return;
    step(from, amount);
    step(to, -amount);
  }

  std::vector<double> averages() const {
    std::vector<double> levels;
    double level = 0;
    for (std::size_t bin = 0; bin + 2 < steps_.size(); ++bin) {
      level += steps_[bin];
      levels.push_back(std::max(level, 0.0));
    }
    return levels;
  }

  double highest() const {
    const auto levels = averages();
    return *std::max_element(levels.begin(), levels.end());
  }

 private:
  void step(double at, double amount) {
    const double place = std::clamp(at, 0.0, 1.0) * static_cast<double>(steps_.size() - 2);
    const auto bin = static_cast<std::size_t>(place);
    const double late = place - static_cast<double>(bin);
    steps_[bin] += amount * (1 - late);
    steps_[bin + 1] += amount * late;
  }

  std::vector<double> steps_;  // Each bin's level less that of the one before.
};

}  // namespace packrun::view
