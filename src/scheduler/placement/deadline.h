#pragma once

#include <optional>

#include "packrun/base/units.h"
#include "packrun/workflow/workflow.h"

namespace packrun::scheduler {

/// What is known of how long a task will take.
struct DurationForecast {
  std::optional<Duration> declared;
  std::optional<Duration> learned;
  Duration at_least{};  ///< An attempt of its own ran this long and did not finish.

  std::optional<Duration> expected() const { return declared ? declared : learned; }
};

/// Knows when the job's time limit ends, and so which tasks may still start and when running ones must stop.
class Deadline {
 public:
  enum class Fit { fits, not_in_this_job, not_in_any_job };

  /// `limit` is the job's whole time. May be called again when the limit changes.
  void set(Instant now, Duration left, Duration limit);

  /// What the step's tasks get between their stop signal and SIGKILL.
  Duration grace(const protocol::StepCommand& step) const;
  /// When the step's tasks are told to stop, so that they are gone in time to save.
  Instant stop_time(const protocol::StepCommand& step) const;
  Fit fit(const protocol::StepCommand& step, const DurationForecast& forecast, Instant now) const;
  /// A time limit under which the task would fit.
  static Duration limit_for(const protocol::StepCommand& step, const DurationForecast& forecast);

 private:
  std::optional<Instant> end_;
  Duration limit_{};
  Duration start_up_{};  // How much of the limit had passed when the run began.
};

}  // namespace packrun::scheduler
