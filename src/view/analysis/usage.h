#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "packrun/view/snapshot.h"

// Statistics of the resources that steps and runs reserved and used.
namespace packrun::view {

template <class Value>
struct Quantiles {
  Value min{};
  Value median{};
  Value p90{};
  Value max{};
};

/// What a step's tasks used, by their successful attempts.
struct StepUsage {
  const store::StepRecord* record = nullptr;
  const store::StepHistory* history = nullptr;  ///< Null until the step has tasks.
  std::int64_t tasks = 0;
  std::int64_t remaining = 0;  ///< Pending or running.
  std::vector<const AttemptRow*> done;
  Quantiles<Bytes> peak;
  Quantiles<Bytes> budget;
  Quantiles<Duration> elapsed;
  double busy_cpus = 0;  ///< Of one task, on average.
  double reserved_cpu_seconds = 0;
  Bytes gpu_peak;
  Bytes stopped_peak;  ///< The most that an unfinished task held when memory ended it.
  std::int64_t memory_stops = 0;
};

/// A run's resources, and how much of them its attempts used.
struct RunUsage {
  const store::RunHistory* history = nullptr;
  WallTime end;
  Resources capacity;  ///< With the nodes' whole memory limits.
  std::int64_t attempts = 0;
  std::vector<bool> ran_step;  ///< By History::steps.
  Bytes used;                  ///< The sum of each node's highest use.
  double reserved_cpu_seconds = 0;
  double cpu_seconds = 0;
  double gpu_seconds = 0;
  double peak_cpus = 0;  ///< The most reserved at one time, as are the next two.
  double peak_gpus = 0;
  Bytes peak_budgets;

  Duration elapsed() const { return end - history->started.at; }
};

struct WorkflowUsage {
  std::vector<StepUsage> steps;  ///< In the workflow's order, without the expansions.
  std::vector<RunUsage> runs;    ///< By History::runs.
};

WorkflowUsage usage_of(const Snapshot& snapshot);
/// The NAME of `[jobs.NAME]`, or nothing for the shape that `[job]` describes.
inline std::string shape_name(const std::string& shape) { return shape == "default" ? "" : shape; }
inline std::string shape_of(const store::RunHistory& run) { return shape_name(run.started.shape); }
/// The run's nodes together, with their whole memory limits.
Resources resources_of(const store::RunHistory& run);
/// How many devices' worth the attempt held: a fraction, if it shared one by `gpu_memory`.
double gpu_share(const store::History& history, const AttemptRow& attempt);

}  // namespace packrun::view
