#include "packrun/scheduler/usage_estimator.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "packrun/base/ranges.h"
#include "scheduler/sizing/piecewise_fit.h"

namespace packrun::scheduler {
namespace {

/// No budget is lower: a shell and a small program need this much, and measuring them is not exact.
constexpr Bytes kFloor = mib(16);
constexpr std::size_t kWindow = 96;
constexpr std::size_t kEnough = 3;
/// Where peaks agree closely, a budget covers this share of the tasks.
constexpr double kCovered = 0.8;
/// Where they vary, it stays this near their mean, and large tasks borrow what small ones leave unused.
constexpr double kMostAboveMean = 1.03;
/// A task counts at the larger of its budget and its use, so what small tasks leave unused is lost even at
/// the mean. With many samples, the budget falls until only this share is, but not below half the mean.
constexpr double kUnused = 0.02;
constexpr std::size_t kMany = 24;
/// It rises back to the mean as the time that the step loses to stops nears this share.
constexpr double kMostLost = 0.1;
/// Up to this size it covers the highest peak instead, since so little seldom keeps another task out. It
/// still stays within twice the usual, or one outlier would set the budget of all.
constexpr Bytes kSmall = mib(256);
/// The margin on the largest peak, while only one or two tasks have finished.
constexpr double kEarlyMargin = 1.2;
/// What tasks showed is taken to hold for inputs up to this many times theirs.
constexpr double kTrusted = 2;
/// A peak within this factor of the declared budget did not exceed it.
constexpr double kTolerance = 1.05;

double number(Bytes size) { return static_cast<double>(size.count()); }

/// Rounds up to one of 64 sizes for each doubling, so that near budgets are equal.
Bytes rounded_up(double size) {
  constexpr double kMost = 0x1p60;
  size = std::clamp(size, number(kFloor), kMost);
  const double unit = std::ldexp(1.0, std::ilogb(size) - 6);
  return Bytes{static_cast<std::int64_t>(std::ceil(size / unit) * unit)};
}

bool ran_short_of_memory(protocol::Ending ending) {
  return ending == protocol::Ending::memory_stop || ending == protocol::Ending::allocation_failed;
}

/// The budget of which tasks with these peaks leave `unused` on average.
double budget_leaving(double unused, std::vector<double> peaks) {
  std::ranges::sort(peaks);
  double total = unused * static_cast<double>(peaks.size());
  double count = 0;
  for (const double peak : peaks) {
    if (count > 0 && total / count <= peak) break;
    total += peak;
    ++count;
  }
  return total / count;
}

struct Sample {
  double input = 0;
  double peak = 0;
  double seconds = 0;
  double declared = 0;  // Zero if it declared none.
};

/// Whether `next` is so near `last` at the ends of the inputs' range that answers need not change.
bool is_near(const PiecewiseFit& last, const PiecewiseFit& next, const std::array<double, 2>& inputs,
             double up, double down) {
  return std::ranges::all_of(inputs, [&](double input) {
    return next.at(input) <= last.at(input) * up && next.at(input) >= last.at(input) * down;
  });
}

}  // namespace

class UsageEstimator::StepEstimator {
 public:
  void observe(const Observation& seen) {
    if (seen.ending == protocol::Ending::done) time_used_ += seen.elapsed;
    if (seen.ending == protocol::Ending::memory_stop || seen.ending == protocol::Ending::crowded_out)
      time_lost_ += seen.elapsed;
    if (seen.ending == protocol::Ending::done) {
      add({number(seen.input), number(seen.peak), to_seconds(seen.elapsed),
           number(seen.declared.value_or(Bytes{}))});
    } else if (seen.ending == protocol::Ending::none || seen.ending == protocol::Ending::crowded_out ||
               seen.ending == protocol::Ending::interrupted || ran_short_of_memory(seen.ending)) {
      add_unfinished(seen);
    }
  }

  /// `hint_scale` is what the hints of other steps should have been multiplied by.
  Budget budget(const workflow::DeclaredResources& declared, Bytes input, double hint_scale) const {
    if (declared.memory) {
      return {outgrown() ? rounded_up(number(*declared.memory) * overrun_) : *declared.memory};
    }
    const double at_least = unfinished_peak(number(input));
    if (count_ == 0) {
      if (!declared.memory_hint) return {.memory = rounded_up(at_least), .cpu_share = true};
      const double first = std::max(at_least, number(*declared.memory_hint) * hint_scale);
      const bool as_hinted = hint_scale == 1 && at_least <= number(*declared.memory_hint);
      return {.memory = as_hinted ? *declared.memory_hint : rounded_up(first), .untested_hint = true};
    }
    const double estimate = std::max(at_least, estimate_for(number(input)));
    if (!declared.memory_hint) return {.memory = rounded_up(estimate), .cpu_share = count_ < kEnough};

    // The hint is a better guide than a line that is followed far beyond its points, or than a margin.
    const double seen = std::max(at_least, count_ < kEnough ? largest_peak_ : memory_.at(largest_input_));
    const bool far = number(input) > kTrusted * largest_input_;
    if ((far || count_ < kEnough) && estimate > number(*declared.memory_hint)) {
      return {.memory = seen > number(*declared.memory_hint) ? rounded_up(seen) : *declared.memory_hint,
              .untested_hint = far};
    }
    return {rounded_up(estimate)};
  }

  Bytes raised(const Observation& stopped) const {
    const double reached = number(std::max(stopped.budget, stopped.peak));
    // Where others have finished with more, their peak is a better guess than blind doubling.
    const double known = count_ >= kEnough ? highest_.at(number(stopped.input)) : 0;
    return rounded_up(known > reached ? std::clamp(known, 1.25 * reached, 3 * reached) : 1.5 * reached);
  }

  bool has_sample() const { return count_ > 0; }
  bool outgrown() const { return overrun_ > 1; }
  std::uint64_t version() const { return version_; }

  std::optional<Duration> duration(Bytes input) const {
    if (count_ == 0) return std::nullopt;
    constexpr double kLongest = 1e9;
    return from_seconds(std::min(seconds_.at(number(input)), kLongest));
  }

  std::optional<Duration> mean_duration() const {
    if (count_ == 0) return std::nullopt;
    return from_seconds(mean_seconds_);
  }

 private:
  double estimate_for(double input) const {
    const double beyond = largest_input_ > 0 ? std::max(1.0, input / largest_input_) : 1;
    // The first to finish tend to be the smallest. The root lies midway between size not mattering at all
    // and memory growing in step with it.
    if (count_ < kEnough) return largest_peak_ * kEarlyMargin * std::sqrt(beyond);
    // Inputs of nearly one size cannot show whether size matters.
    const bool narrow = largest_input_ < kTrusted * smallest_input_;
    const double usual = memory_.at(input);
    const double most = std::clamp(number(kSmall), usual, 2 * usual);
    const double generous = std::clamp(highest_.at(input) * kMostAboveMean, usual, most);
    return std::max(generous, narrow ? memory_.at(largest_input_) * std::sqrt(beyond / kTrusted) : 0);
  }

  void add(const Sample& sample) {
    if (sample.peak >= unfinished_.value) unfinished_ = {};  // It is among the samples now.
    largest_peak_ = std::max(largest_peak_, sample.peak);
    smallest_input_ = count_ == 0 ? sample.input : std::min(smallest_input_, sample.input);
    if (sample.input > largest_input_ * 1.05) {
      largest_input_ = sample.input;
      ++version_;
    }
    if (samples_.size() < kWindow) {
      samples_.push_back(sample);
    } else {
      samples_[count_ % kWindow] = sample;
    }
    ++count_;
    if (count_ < next_fit_) return;
    next_fit_ = count_ + 1 + std::min(count_ / 8, kWindow);
    fit();
  }

  /// An unfinished attempt needs at least what it holds. That outweighs a few finished ones, which may
  /// have finished first because they are small.
  void add_unfinished(const Observation& seen) {
    if (count_ >= 4 * kEnough || number(seen.peak) <= unfinished_.value * 1.1) return;
    unfinished_ = {number(seen.input), number(seen.peak)};
    ++version_;
  }

  double unfinished_peak(double input) const {
    return input < unfinished_.input ? unfinished_.value * input / unfinished_.input : unfinished_.value;
  }

  void fit() {
    std::vector<Point> peaks;
    std::vector<Point> times;
    std::array<double, 2> inputs{samples_.front().input, samples_.front().input};
    double mean_seconds = 0;
    for (const Sample& sample : samples_) {
      peaks.push_back({sample.input, std::max(sample.peak, number(kFloor) / 2)});
      times.push_back({sample.input, sample.seconds});
      inputs = {std::min(inputs[0], sample.input), std::max(inputs[1], sample.input)};
      mean_seconds += sample.seconds / static_cast<double>(samples_.size());
    }

    const PiecewiseFit typical = PiecewiseFit::through(peaks);
    auto ratios =
        transformed(peaks, [&](const Point& point) { return point.value / typical.at(point.input); });
    const double margin = 1 + 0.3 / static_cast<double>(count_);
    const PiecewiseFit memory = typical.scaled(budget_factor(ratios) * margin);
    highest_ = typical.scaled(quantile(ratios, 1) * margin);

    const bool few_samples = count_ <= kEnough;
    bool changed = few_samples;
    if (few_samples || !is_near(memory_, memory, inputs, 1.04, 0.92)) {
      memory_ = memory;
      changed = true;
    }
    if (const PiecewiseFit seconds = PiecewiseFit::through(times);
        few_samples || !is_near(seconds_, seconds, inputs, 1.15, 0.8)) {
      seconds_ = seconds;
      mean_seconds_ = mean_seconds;
      changed = true;
    }
    if (const double overrun = fit_overrun(); overrun > overrun_ * 1.04 || overrun < overrun_ * 0.9) {
      overrun_ = overrun;
      changed = true;
    }
    if (count_ >= 4 * kEnough && unfinished_.value > 0) {
      unfinished_ = {};
      changed = true;
    }
    if (changed) ++version_;
  }

  /// What to multiply the typical peak by. `ratios` are those of the samples to it.
  double budget_factor(const std::vector<double>& ratios) const {
    const double safe = std::clamp(quantile(ratios, kCovered), 1.0, kMostAboveMean);
    if (count_ < kMany || largest_peak_ <= number(kSmall)) return safe;
    const double tight = std::clamp(budget_leaving(kUnused, ratios), 0.5, safe);
    const double lost = to_seconds(time_lost_) / to_seconds(std::max(time_used_, Duration{1}));
    return std::lerp(tight, safe, std::min(lost / kMostLost, 1.0));
  }

  /// What to multiply declared budgets by. A few large tasks are the guard's business.
  double fit_overrun() const {
    std::vector<double> ratios;
    std::size_t over = 0;
    for (const Sample& sample : samples_) {
      if (sample.declared <= 0) continue;
      ratios.push_back(sample.peak / sample.declared);
      if (ratios.back() > kTolerance) ++over;
    }
    const bool mostly = over >= kEnough && 2 * over >= ratios.size();
    const bool often = over >= 8 && 4 * over >= ratios.size();
    return mostly || often ? quantile(ratios, kCovered) : 1;
  }

  std::vector<Sample> samples_;  // The latest that finished.
  std::size_t count_ = 0;
  std::size_t next_fit_ = 0;
  Point unfinished_;
  double largest_peak_ = 0;
  double smallest_input_ = 0;
  double largest_input_ = 0;  // About the largest input that has finished.
  PiecewiseFit memory_, highest_, seconds_;
  double mean_seconds_ = 0;
  double overrun_ = 1;
  Duration time_used_{}, time_lost_{};
  std::uint64_t version_ = 1;
};

UsageEstimator::UsageEstimator(std::size_t steps) : steps_(steps) {}
UsageEstimator::UsageEstimator(const UsageEstimator&) = default;
UsageEstimator::UsageEstimator(UsageEstimator&&) noexcept = default;
UsageEstimator& UsageEstimator::operator=(UsageEstimator&&) noexcept = default;
UsageEstimator::~UsageEstimator() = default;

void UsageEstimator::observe(StepId step, const Observation& seen) {
  // Whoever guessed far too high for most steps so far has probably done so for the next.
  constexpr std::size_t kEnoughSteps = 5;
  if (seen.ending == protocol::Ending::done && seen.hint && !seen.declared &&
      !steps_[index_of(step)].has_sample()) {
    hints_used_.push_back(seen.peak / *seen.hint);
    if (hints_used_.size() >= kEnoughSteps) {
      hint_scale_ = std::clamp(2 * quantile(hints_used_, 0.75), 0.125, 1.0);
    }
  }
  steps_[index_of(step)].observe(seen);
}

Budget UsageEstimator::budget(StepId step, const workflow::DeclaredResources& declared, Bytes input) const {
  return steps_[index_of(step)].budget(declared, input, hint_scale_);
}

Bytes UsageEstimator::raised(StepId step, const Observation& stopped) const {
  return steps_[index_of(step)].raised(stopped);
}

bool UsageEstimator::outgrew_declared(StepId step) const { return steps_[index_of(step)].outgrown(); }

std::optional<Duration> UsageEstimator::duration(StepId step, Bytes input) const {
  return steps_[index_of(step)].duration(input);
}

std::optional<Duration> UsageEstimator::mean_duration(StepId step) const {
  return steps_[index_of(step)].mean_duration();
}

std::uint64_t UsageEstimator::version(StepId step) const {
  return steps_[index_of(step)].version() + hints_used_.size();
}

}  // namespace packrun::scheduler
