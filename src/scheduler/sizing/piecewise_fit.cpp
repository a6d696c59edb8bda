#include "scheduler/sizing/piecewise_fit.h"

#include <algorithm>
#include <cmath>
#include <cstddef>

namespace packrun::scheduler {

PiecewiseFit::Line PiecewiseFit::fit(Points begin, Points end) {
  const auto count = static_cast<double>(end - begin);
  Point mean;
  for (auto point = begin; point != end; ++point) {
    mean.input += point->input / count;
    mean.value += point->value / count;
  }
  double xx = 0;
  double xy = 0;
  double yy = 0;
  for (auto point = begin; point != end; ++point) {
    const double x = point->input - mean.input;
    const double y = point->value - mean.value;
    xx += x * x;
    xy += x * y;
    yy += y * y;
  }
  const Line flat{.base = mean.value};
  if (count < 3 || xy <= 0 || xx < 1) return flat;

  // Chance alone explains 1 / (count - 1) of the variance, so a few points must fit closely.
  const double explained = xy * xy / (xx * yy);
  if (explained < 0.15 + 1.4 / (count - 1)) return flat;

  // Inputs of nearly one size can give a steep line by accident, and it would be followed far.
  const double slope = std::min(xy / xx, 2 * mean.value / mean.input);
  return {.base = mean.value - slope * mean.input, .slope = slope};
}

PiecewiseFit PiecewiseFit::through(std::vector<Point> points) {
  PiecewiseFit best;
  best.below_ = best.above_ = fit(points.begin(), points.end());
  best.least_ = std::ranges::min(points, {}, &Point::value).value / 4;

  constexpr std::ptrdiff_t kFewestOnASide = 3;
  std::ranges::sort(points, {}, &Point::input);
  double to_beat = best.squared_error(points) / 2;
  for (std::ptrdiff_t quarter = 1; quarter < 4; ++quarter) {
    const auto bend = points.cbegin() + std::ssize(points) * quarter / 4;
    if (std::min(bend - points.cbegin(), points.cend() - bend) < kFewestOnASide) continue;
    PiecewiseFit bent = best;
    bent.below_ = fit(points.cbegin(), bend);
    bent.above_ = fit(bend, points.cend());
    bent.bend_ = bend->input;
    if (const double error = bent.squared_error(points); error < to_beat) {
      best = bent;
      to_beat = error;
    }
  }
  return best;
}

double PiecewiseFit::at(double input) const {
  const Line& line = input < bend_ ? below_ : above_;
  return std::max(least_, line.base + line.slope * input);
}

PiecewiseFit PiecewiseFit::scaled(double factor) const {
  PiecewiseFit result = *this;
  for (Line* line : {&result.below_, &result.above_}) *line = {line->base * factor, line->slope * factor};
  result.least_ *= factor;
  return result;
}

double PiecewiseFit::squared_error(const std::vector<Point>& points) const {
  double sum = 0;
  for (const Point& point : points) sum += std::pow(point.value - at(point.input), 2);
  return sum;
}

double quantile(std::vector<double> values, double fraction) {
  const double rank = std::ceil(fraction * static_cast<double>(values.size()));
  const auto place = values.begin() + static_cast<std::ptrdiff_t>(std::max(rank, 1.0)) - 1;
  std::nth_element(values.begin(), place, values.end());
  return *place;
}

}  // namespace packrun::scheduler
