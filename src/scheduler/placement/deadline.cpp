#include "scheduler/placement/deadline.h"

#include <algorithm>

namespace packrun::scheduler {
namespace {

constexpr Duration kUsualGrace = 5s;

Duration scaled(Duration duration, double factor) { return from_seconds(to_seconds(duration) * factor); }

/// The time kept at the end of a job for saving and leaving. It is a share of the limit, so that a short job
/// is not all margin.
Duration margin_of(Duration limit) { return std::clamp<Duration>(limit / 20, 1s, 60s); }

}  // namespace

void Deadline::set(Instant now, Duration left, Duration limit) {
  limit_ = std::max(limit, left);
  // A run that begins late in its job says nothing of what the next job will allow.
  if (!end_ && limit_ - left < limit_ / 2) start_up_ = limit_ - left;
  end_ = now + left;
}

Duration Deadline::grace(const protocol::StepCommand& step) const {
  if (!end_) return step.stop_grace.value_or(kUsualGrace);
  return step.stop_grace ? std::min(*step.stop_grace, limit_ * 3 / 4) : std::min(kUsualGrace, limit_ / 20);
}

Instant Deadline::stop_time(const protocol::StepCommand& step) const {
  return end_ ? *end_ - std::min(margin_of(limit_), limit_ / 5) - grace(step) : Instant::max();
}

Deadline::Fit Deadline::fit(const protocol::StepCommand& step, const DurationForecast& forecast,
                            Instant now) const {
  if (!end_) return Fit::fits;
  const Duration left = stop_time(step) - now;
  if (step.resumable) return left > Duration{} ? Fit::fits : Fit::not_in_this_job;

  const Duration whole = limit_ - (*end_ - stop_time(step));
  const Duration fresh = whole - start_up_;
  // A learned duration comes from the step's other tasks, so it must be far too long to rule this one out.
  const bool too_long = forecast.declared ? *forecast.declared > whole
                                          : forecast.learned.value_or(Duration{}) > scaled(whole, 1.5);
  if (too_long || forecast.at_least > std::max(scaled(fresh, 0.9), Duration{})) return Fit::not_in_any_job;

  // A task that needs nearly a whole job gets its try at the start of one.
  const Duration expected =
      std::max(forecast.expected().value_or(Duration{}), scaled(forecast.at_least, 1.25));
  return left > Duration{} && std::min(expected, scaled(fresh, 0.95)) <= left ? Fit::fits
                                                                              : Fit::not_in_this_job;
}

Duration Deadline::limit_for(const protocol::StepCommand& step, const DurationForecast& forecast) {
  const Duration need = std::max(forecast.expected().value_or(Duration{}), 2 * forecast.at_least);
  return std::chrono::ceil<std::chrono::minutes>(scaled(need + step.stop_grace.value_or(kUsualGrace), 1.2));
}

}  // namespace packrun::scheduler
