#include "trend.h"

#include <algorithm>
#include <cmath>
#include <cstddef>

namespace packrun {

Trend Trend::through(const std::vector<Point>& points) {
  const auto count = static_cast<double>(points.size());
  Point mean;
  double least = points.front().value;
  for (const Point& point : points) {
    mean.input += point.input / count;
    mean.value += point.value / count;
    least = std::min(least, point.value);
  }
  double xx = 0;
  double xy = 0;
  double yy = 0;
  for (const Point& point : points) {
    const double x = point.input - mean.input;
    const double y = point.value - mean.value;
    xx += x * x;
    xy += x * y;
    yy += y * y;
  }
  const Trend flat{.base = mean.value};
  if (points.size() < 3 || xy <= 0 || xx < 1) return flat;

  // Chance alone explains 1 / (count - 1) of the variance, so a few points must fit closely.
  const double explained = xy * xy / (xx * yy);
  if (explained < 0.15 + 1.4 / (count - 1)) return flat;

  // Inputs of nearly one size can give a steep line by accident, and it would be followed far.
  const double slope = std::min(xy / xx, 2 * mean.value / mean.input);
  return {.base = mean.value - slope * mean.input, .slope = slope, .least = least / 4};
}

double Trend::at(double input) const { return std::max(least, base + slope * input); }

double quantile(std::vector<double> values, double fraction) {
  const double rank = std::ceil(fraction * static_cast<double>(values.size()));
  const auto place = values.begin() + static_cast<std::ptrdiff_t>(std::max(rank, 1.0)) - 1;
  std::nth_element(values.begin(), place, values.end());
  return *place;
}

}  // namespace packrun
