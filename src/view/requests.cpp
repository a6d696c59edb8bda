#include "view/requests.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace packrun::view {
namespace {

using namespace std::chrono_literals;

constexpr double kMemoryMargin = 1.2;
constexpr double kJobTimeMargin = 1.3;

template <class Count>
Count divide_up(Count amount, Count by) {
  return (amount + by - 1) / by;
}

/// Up to a figure that to_string() writes exactly.
Bytes round_up(Bytes size) {
  const Bytes grain = size <= mib(200)    ? mib(20)
                      : size <= mib(1000) ? mib(50)
                      : size <= gib(4)    ? mib(256)
                      : size <= gib(1000) ? gib(1)
                                          : gib(256);
  return grain * std::max<std::int64_t>(divide_up(size.count(), grain.count()), 1);
}

Duration round_up(Duration time) {
  const Duration grain = time <= 20s     ? 1s
                         : time <= 2min  ? 10s
                         : time <= 20min ? 1min
                         : time <= 2h    ? 5min
                         : time <= 24h   ? 30min
                                         : 1h;
  return grain * std::max<std::int64_t>(divide_up(time.count(), grain.count()), 1);
}

/// The latest run that did a fair part of the work, since one that only finished off says little.
std::map<std::string, const RunFigures*> bases_by_shape(const Figures& figures) {
  constexpr double kFairPart = 0.25;
  std::map<std::string, double> most_work;
  for (const auto& run : figures.runs) {
    double& most = most_work[shape_of(*run.run)];
    most = std::max(most, run.work);
  }
  std::map<std::string, const RunFigures*> bases;
  for (const auto& run : figures.runs) {
    const auto& started = run.run->started;
    if (run.work <= 0 || run.had.cpus <= 0 || run.work < kFairPart * most_work[shape_of(*run.run)]) continue;
    const RunFigures*& basis = bases[shape_of(*run.run)];
    if (basis == nullptr || basis->run->started.generation <= started.generation) basis = &run;
  }
  return bases;
}

/// The steps that jobs of a shape ran, with those that no job has run yet and that would fall to it.
std::vector<const StepFigures*> steps_of_shape(const Figures& figures, const store::History& history,
                                               const RunFigures& basis) {
  const std::string shape = shape_of(*basis.run);
  const bool takes_all = basis.run->started.shape.empty();
  std::vector<const StepFigures*> steps;
  for (const auto& step : figures.steps) {
    bool here = false;
    bool elsewhere = false;
    for (const auto& run : figures.runs) {
      if (step.step.history == nullptr ||
          !run.ran_step[static_cast<std::size_t>(step.step.history - history.steps.data())])
        continue;
      (shape_of(*run.run) == shape ? here : elsewhere) = true;
    }
    const bool would_take = takes_all || (shape.empty() && step.step.record->gpus <= basis.had.gpus);
    if (here || (!elsewhere && would_take)) steps.push_back(&step);
  }
  return steps;
}

/// Fewer than it had only if many stood idle even at the busiest time, and not for want of memory.
int needed(int had, double most_reserved, const RunFigures& run) {
  constexpr double kMostlyFull = 0.7;
  const bool full =
      most_reserved >= kMostlyFull * had || run.most_budgets >= run.had.memory.scaled(kMostlyFull);
  return full ? had : std::min(had, static_cast<int>(std::ceil(most_reserved - 1e-6)));
}

std::optional<Duration> job_time(const RunFigures& run, const std::vector<const StepFigures*>& steps,
                                 double slowdown) {
  double work = 0;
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
    work += step->work * static_cast<double>(step->tasks) / static_cast<double>(step->done.size());
    longest = std::max(longest, step->elapsed.most);
  }
  // A job that runs out of time seldom gets to the summary, which is then taken to be one more long task.
  constexpr std::int64_t kMeasuredPerGuess = 10;
  if (measured == 0 || unmeasured * kMeasuredPerGuess > measured) return std::nullopt;
  const double seconds =
      std::max(slowdown * to_seconds(run.elapsed()) * std::max(work / run.work, 1.0), to_seconds(longest)) +
      (unmeasured > 0 ? to_seconds(longest) : 0);
  return round_up(std::max<Duration>(from_seconds(seconds * kJobTimeMargin), 10min));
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

JobRequest job_request(const RunFigures& run, const std::vector<const StepFigures*>& steps) {
  const int cpus = std::max(needed(run.had.cpus, run.most_cpus, run), 1);
  const int gpus =
      run.most_gpus > 0 && run.had.gpus > 0 ? std::max(needed(run.had.gpus, run.most_gpus, run), 1) : 0;
  const NodeKind kind = kind_of_node(*run.run, gpus > 0);
  JobRequest job{.basis = &run};
  job.nodes =
      std::min(std::max(divide_up(cpus, kind.largest.cpus), divide_up(gpus, kind.largest.gpus)), kind.count);
  job.node = {.cpus = std::min(divide_up(cpus, job.nodes), kind.largest.cpus),
              .gpus = divide_up(gpus, job.nodes)};
  const double slowdown = std::max(static_cast<double>(cpus) / (job.nodes * job.node.cpus), 1.0);
  job.time = job_time(run, steps, slowdown);
  for (const auto* step : steps) {
    job.node.cpus = std::max(job.node.cpus, request_for(*step).cpus);
    job.node.gpus = std::max(job.node.gpus, step->step.record->gpus);
  }
  // Enough for a node to fill its CPUs, or its GPUs, with the tasks of any one step.
  Bytes memory = (run.used / job.nodes).scaled(kMemoryMargin / slowdown);
  for (const auto* step : steps) {
    const store::StepRecord& record = *step->step.record;
    const StepRequest request = request_for(*step);
    std::int64_t at_once =
        std::min<std::int64_t>(job.node.cpus / request.cpus, divide_up<std::int64_t>(step->tasks, job.nodes));
    if (record.gpus > 0) at_once = std::min<std::int64_t>(at_once, job.node.gpus / record.gpus);
    memory = std::max(memory, request.memory.value_or(record.memory.value_or(Bytes{})) *
                                  std::max<std::int64_t>(at_once, 1));
  }
  // What packrun keeps for itself grows with the node, so a much smaller node needs less than it had.
  constexpr Bytes kLeastReserve = mib(200);
  job.node.memory = round_up(memory + std::max(kLeastReserve, std::min(kind.reserve, memory / 8)));
  return job;
}

}  // namespace

StepRequest request_for(const StepFigures& step) {
  StepRequest request{.cpus = std::max(step.step.record->cpus, 1)};
  // A task that was stopped needs more than it was seen to hold, and nobody knows how much.
  constexpr double kStoppedMargin = 1.5;
  const Bytes memory =
      std::max(step.peak.most.scaled(kMemoryMargin), step.stopped_peak.scaled(kStoppedMargin));
  if (memory > Bytes{}) request.memory = round_up(memory);
  if (step.done.empty()) return request;
  // A resumable task's last attempt is only a part of its time.
  if (!step.step.record->resumable) request.time = round_up(step.elapsed.ninth_decile);
  const bool long_enough_to_tell = step.elapsed.median >= 5s;
  if (long_enough_to_tell && (step.busy_cpus < 0.5 * request.cpus || step.busy_cpus > 1.5 * request.cpus)) {
    request.cpus = std::max(static_cast<int>(std::ceil(step.busy_cpus - 0.1)), 1);
  }
  return request;
}

std::vector<JobRequest> job_requests(const Figures& figures, const store::History& history) {
  std::vector<JobRequest> jobs;
  for (const auto& [shape, basis] : bases_by_shape(figures)) {
    jobs.push_back(job_request(*basis, steps_of_shape(figures, history, *basis)));
  }
  return jobs;
}

}  // namespace packrun::view
