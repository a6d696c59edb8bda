#pragma once

#include <vector>

namespace packrun {

/// A figure of one task, and the size of its inputs.
struct Point {
  double input = 0;
  double value = 0;
};

/// A figure as a straight line over the size of the inputs. Flat unless the size predicts it better
/// than the mean does.
struct Trend {
  double base = 0;
  double slope = 0;
  double least = 0;  ///< No prediction is lower.

  /// `points` must not be empty.
  static Trend through(const std::vector<Point>& points);

  double at(double input) const;
  Trend scaled(double factor) const { return {base * factor, slope * factor, least * factor}; }
};

/// The least of `values` that this fraction of them does not exceed. They must not be empty.
double quantile(std::vector<double> values, double fraction);

}  // namespace packrun
