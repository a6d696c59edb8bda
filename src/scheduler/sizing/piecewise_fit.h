#pragma once

#include <vector>

namespace packrun::scheduler {

/// A figure of one task, and the size of its inputs.
struct Point {
  double input = 0;
  double value = 0;
};

/// A figure as a line over the size of the inputs. It is flat unless the size predicts the figure better
/// than the mean does, and bends once if that predicts better still, as where a buffer fills up.
class PiecewiseFit {
 public:
  /// `points` must not be empty.
  static PiecewiseFit through(std::vector<Point> points);

  double at(double input) const;
  PiecewiseFit scaled(double factor) const;

 private:
  struct Line {
    double base = 0;
    double slope = 0;
  };
  using Points = std::vector<Point>::const_iterator;

  static Line fit(Points begin, Points end);
  double squared_error(const std::vector<Point>& points) const;

  Line below_, above_;
  double bend_ = 0;
  double least_ = 0;  // No prediction is lower.
};

/// The least of `values` that this fraction of them does not exceed. They must not be empty.
double quantile(std::vector<double> values, double fraction);

}  // namespace packrun::scheduler
