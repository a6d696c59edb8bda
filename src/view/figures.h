#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "packrun/view/snapshot.h"

namespace packrun::view {

template <class Value>
struct Spread {
  Value least{};
  Value median{};
  Value ninth_decile{};
  Value most{};
};

/// What a step's tasks took, by the attempts that made them done.
struct StepFigures {
  StepView step;
  std::int64_t tasks = 0;
  std::int64_t remaining = 0;  ///< Pending or running.
  std::vector<const store::AttemptRow*> done;
  Spread<Bytes> peak;
  Spread<Bytes> budget;
  Spread<Duration> elapsed;
  double busy_cpus = 0;  ///< Of one task, on average.
  double work = 0;       ///< Reserved CPU seconds.
  Bytes gpu_peak;
  Bytes stopped_peak;  ///< The most that an unfinished task held when memory ended it.
  std::int64_t memory_stops = 0;
};

/// What a run had, and what its attempts made of it.
struct RunFigures {
  const store::RunHistory* run = nullptr;
  WallTime end;
  Resources had;  ///< With the nodes' whole memory limits.
  std::int64_t attempts = 0;
  std::vector<bool> ran_step;  ///< By History::steps.
  Bytes used;                  ///< The sum of each node's highest use.
  double work = 0;             ///< Reserved CPU seconds.
  double cpu_seconds = 0;
  double gpu_seconds = 0;
  double most_cpus = 0;  ///< Reserved at one time, as are the next two.
  double most_gpus = 0;
  Bytes most_budgets;

  Duration elapsed() const { return end - run->started.at; }
};

struct Figures {
  std::vector<StepFigures> steps;  ///< In the workflow's order, without the readings of sets.
  std::vector<RunFigures> runs;    ///< By History::runs.
};

Figures figures_of(const Snapshot& snapshot);
/// The NAME of `[jobs.NAME]`, or nothing for the shape that `[job]` describes.
inline std::string shape_name(const std::string& shape) { return shape == "default" ? "" : shape; }
inline std::string shape_of(const store::RunHistory& run) { return shape_name(run.started.shape); }
/// All its nodes together, with their whole memory limits.
Resources resources_of(const store::RunHistory& run);
/// How many devices' worth the attempt held: a fraction, if it shared one by `gpu_memory`.
double gpu_share(const store::History& history, const store::AttemptRow& attempt);

}  // namespace packrun::view
