#include "view/analysis/efficiency.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "packrun/base/units.h"

namespace packrun::view {
namespace {

constexpr double kMemoryMargin = 1.2;
constexpr double kJobTimeMargin = 1.3;

/// Rounds up to a value that to_string() writes exactly.
Bytes round_for_display(Bytes size) {
  const Bytes grain = size <= mib(200)    ? mib(20)
                      : size <= mib(1000) ? mib(50)
                      : size <= gib(4)    ? mib(256)
                      : size <= gib(1000) ? gib(1)
                                          : gib(256);
  return round_up(size, grain);
}

Duration round_for_display(Duration time) {
  const Duration grain = time <= 20s     ? 1s
                         : time <= 2min  ? 10s
                         : time <= 20min ? 1min
                         : time <= 2h    ? 5min
                         : time <= 24h   ? 30min
                                         : 1h;
  return round_up(time, grain);
}

/// For each job shape, the run to size from: the latest that did a fair part of the work, since one
/// that only ran the last few tasks is not typical.
std::map<std::string, const RunUsage*> bases_by_shape(const WorkflowUsage& usage) {
  constexpr double kFairPart = 0.25;
  std::map<std::string, double> max_cpu_seconds;
  for (const auto& run : usage.runs) {
    double& highest = max_cpu_seconds[shape_of(*run.history)];
    highest = std::max(highest, run.reserved_cpu_seconds);
  }
  std::map<std::string, const RunUsage*> bases;
  for (const auto& run : usage.runs) {
    const std::string shape = shape_of(*run.history);
    const double reserved = run.reserved_cpu_seconds;
    if (reserved <= 0 || run.capacity.cpus <= 0 || reserved < kFairPart * max_cpu_seconds[shape]) continue;
    const RunUsage*& basis = bases[shape];
    if (basis == nullptr || basis->history->started.generation <= run.history->started.generation)
      basis = &run;
  }
  return bases;
}

/// The steps that jobs of a shape ran, with those that no job has run yet and that would fall to it.
std::vector<const StepUsage*> steps_of_shape(const WorkflowUsage& usage, const store::History& history,
                                             const RunUsage& basis) {
  const std::string shape = shape_of(*basis.history);
  const bool takes_all = basis.history->started.shape.empty();
  std::vector<const StepUsage*> steps;
  for (const auto& step : usage.steps) {
    bool here = false;
    bool elsewhere = false;
    for (const auto& run : usage.runs) {
      if (step.history == nullptr ||
          !run.ran_step[static_cast<std::size_t>(step.history - history.steps.data())])
        continue;
      (shape_of(*run.history) == shape ? here : elsewhere) = true;
    }
    const bool would_take = takes_all || (shape.empty() && step.record->gpus <= basis.capacity.gpus);
    if (here || (!elsewhere && would_take)) steps.push_back(&step);
  }
  return steps;
}

/// How many CPUs or GPUs to ask for. That is fewer than the run had only if many were idle even at
/// its busiest time, and not because memory was full.
int count_needed(int capacity, double most_reserved, const RunUsage& run) {
  constexpr double kMostlyFull = 0.7;
  const bool full =
      most_reserved >= kMostlyFull * capacity || run.peak_budgets >= run.capacity.memory.scaled(kMostlyFull);
  return full ? capacity : std::min(capacity, static_cast<int>(std::ceil(most_reserved - 1e-6)));
}

std::optional<Duration> job_time(const RunUsage& run, const std::vector<const StepUsage*>& steps,
                                 double slowdown) {
  double reserved_cpu_seconds = 0;
  Duration longest{};
  std::int64_t measured = 0;
  std::int64_t unmeasured = 0;
  for (const auto* step : steps) {
    if (step->tasks == 0) return std::nullopt;
    if (step->done.empty()) {
      unmeasured += step->remaining;
      continue;
    }
    measured += step->tasks;
    reserved_cpu_seconds += step->reserved_cpu_seconds * static_cast<double>(step->tasks) /
                            static_cast<double>(step->done.size());
    longest = std::max(longest, step->elapsed.max);
  }
  // A job that runs out of time seldom gets to the summary, which is then taken to be one more long task.
  constexpr std::int64_t kMeasuredPerGuess = 10;
  if (measured == 0 || unmeasured * kMeasuredPerGuess > measured) return std::nullopt;
  const double seconds = std::max(slowdown * to_seconds(run.elapsed()) *
                                      std::max(reserved_cpu_seconds / run.reserved_cpu_seconds, 1.0),
                                  to_seconds(longest)) +
                         (unmeasured > 0 ? to_seconds(longest) : 0);
  return round_for_display(std::max<Duration>(from_seconds(seconds * kJobTimeMargin), 10min));
}

/// A job has one kind of node, so if it needs GPUs, only the nodes that had them show what there is.
struct NodeKind {
  int count = 0;
  Resources largest;
  Bytes reserve;
};

NodeKind kind_of_node(const store::RunHistory& run, bool with_gpus) {
  NodeKind kind;
  for (const auto& node : run.nodes) {
    if (with_gpus && node.devices.empty()) continue;
    ++kind.count;
    kind.largest.cpus = std::max({kind.largest.cpus, node.cpus, 1});
    kind.largest.gpus = std::max({kind.largest.gpus, node.resources().gpus, 1});
    kind.reserve = std::max(kind.reserve, node.memory_limit - node.memory);
  }
  return kind;
}

JobSizing size_job(const RunUsage& run, const std::vector<const StepUsage*>& steps) {
  const int cpus = std::max(count_needed(run.capacity.cpus, run.peak_cpus, run), 1);
  const int gpus = run.peak_gpus > 0 && run.capacity.gpus > 0
                       ? std::max(count_needed(run.capacity.gpus, run.peak_gpus, run), 1)
                       : 0;
  const NodeKind kind = kind_of_node(*run.history, gpus > 0);
  JobSizing job{.basis = &run};
  job.nodes =
      std::min(std::max(divide_up(cpus, kind.largest.cpus), divide_up(gpus, kind.largest.gpus)), kind.count);
  job.node = {.cpus = std::min(divide_up(cpus, job.nodes), kind.largest.cpus),
              .gpus = divide_up(gpus, job.nodes)};
  const double slowdown = std::max(static_cast<double>(cpus) / (job.nodes * job.node.cpus), 1.0);
  job.time = job_time(run, steps, slowdown);
  for (const auto* step : steps) {
    job.node.cpus = std::max(job.node.cpus, size_step(*step).cpus);
    job.node.gpus = std::max(job.node.gpus, step->record->gpus);
  }
  // Enough for a node to fill its CPUs, or its GPUs, with the tasks of any one step.
  Bytes memory = (run.used / job.nodes).scaled(kMemoryMargin / slowdown);
  for (const auto* step : steps) {
    const store::StepRecord& record = *step->record;
    const StepSizing request = size_step(*step);
    std::int64_t at_once =
        std::min<std::int64_t>(job.node.cpus / request.cpus, divide_up<std::int64_t>(step->tasks, job.nodes));
    if (record.gpus > 0) at_once = std::min<std::int64_t>(at_once, job.node.gpus / record.gpus);
    memory = std::max(memory, request.memory.value_or(record.memory.value_or(Bytes{})) *
                                  std::max<std::int64_t>(at_once, 1));
  }
  // What packrun keeps for itself grows with the node, so a much smaller node needs less than it had.
  constexpr Bytes kLeastReserve = mib(200);
  job.node.memory = round_for_display(memory + std::max(kLeastReserve, std::min(kind.reserve, memory / 8)));
  return job;
}

}  // namespace

StepSizing size_step(const StepUsage& step) {
  StepSizing request{.cpus = std::max(step.record->cpus, 1)};
  // A task that was stopped needs more than it was seen to hold, and nobody knows how much.
  constexpr double kStoppedMargin = 1.5;
  const Bytes memory =
      std::max(step.peak.max.scaled(kMemoryMargin), step.stopped_peak.scaled(kStoppedMargin));
  if (memory > Bytes{}) request.memory = round_for_display(memory);
  if (step.done.empty()) return request;
  // A resumable task's last attempt is only a part of its time.
  if (!step.record->resumable) request.time = round_for_display(step.elapsed.p90);
  const bool long_enough_to_tell = step.elapsed.median >= 5s;
  if (long_enough_to_tell && (step.busy_cpus < 0.5 * request.cpus || step.busy_cpus > 1.5 * request.cpus)) {
    request.cpus = std::max(static_cast<int>(std::ceil(step.busy_cpus - 0.1)), 1);
  }
  return request;
}

std::vector<JobSizing> size_jobs(const WorkflowUsage& usage, const store::History& history) {
  std::vector<JobSizing> jobs;
  for (const auto& [shape, basis] : bases_by_shape(usage)) {
    jobs.push_back(size_job(*basis, steps_of_shape(usage, history, *basis)));
  }
  return jobs;
}

}  // namespace packrun::view
