#include "view/analysis/usage.h"

#include <utility>

#include "packrun/base/ranges.h"

namespace packrun::view {
namespace {

template <class Value>
Quantiles<Value> quantiles_of(const std::vector<const AttemptRow*>& attempts, Value AttemptRow::*metric) {
  if (attempts.empty()) return {};
  auto values = transformed(attempts, [&](const auto* attempt) { return attempt->*metric; });
  const auto ranked = [&](std::size_t tenths) {
    const auto place = values.begin() + static_cast<std::ptrdiff_t>(values.size() * tenths / 10);
    std::nth_element(values.begin(), place, values.end());
    return *place;
  };
  return {.min = *std::ranges::min_element(values),
          .median = ranked(5),
          .p90 = ranked(9),
          .max = *std::ranges::max_element(values)};
}

bool needed_more_memory(Ending ending) {
  return ending == Ending::memory_stop || ending == Ending::over_max_memory ||
         ending == Ending::allocation_failed;
}

StepUsage step_usage(const Snapshot& snapshot, const StepView& step) {
  const store::History& history = snapshot.history;
  StepUsage usage{.record = step.record, .history = step.history};
  double seconds = 0;
  double cpu_seconds = 0;
  for_each_task(snapshot, step, [&](const TaskView& task) {
    ++usage.tasks;
    if (task.state == TaskState::pending || task.state == TaskState::running) ++usage.remaining;
    if (task.last == nullptr) return;
    // Only memory stops since the task's previous success count.
    for (const AttemptRow* attempt = task.last;;) {
      if (needed_more_memory(attempt->ending)) {
        ++usage.memory_stops;
        if (task.state != TaskState::done) usage.stopped_peak = std::max(usage.stopped_peak, attempt->peak);
      }
      if (attempt->previous == store::kNone) break;
      attempt = &history.attempts[attempt->previous];
      if (attempt->ending == Ending::done) break;
    }
    if (task.last->ending != Ending::done) return;
    usage.done.push_back(task.last);
    usage.gpu_peak = std::max(usage.gpu_peak, task.last->gpu_peak);
    usage.reserved_cpu_seconds += to_seconds(task.last->elapsed) * task.last->cpus;
    seconds += to_seconds(task.last->elapsed);
    cpu_seconds += to_seconds(task.last->cpu_time);
  });
  usage.peak = quantiles_of(usage.done, &AttemptRow::peak);
  usage.budget = quantiles_of(usage.done, &AttemptRow::budget);
  usage.elapsed = quantiles_of(usage.done, &AttemptRow::elapsed);
  if (seconds > 0) usage.busy_cpus = cpu_seconds / seconds;
  return usage;
}

double sampled_cpu_seconds(const store::RunHistory& run) {
  std::vector<WallTime> before(run.nodes.size(), run.started.at);
  double seconds = 0;
  for (const store::NodeSample& sample : run.samples) {
    seconds +=
        sample.load.busy_cpus * to_seconds(sample.at - std::exchange(before[sample.load.node], sample.at));
  }
  return seconds;
}

/// Adds up one run's attempts.
class RunAccumulator {
 public:
  RunAccumulator(const Snapshot& snapshot, const store::RunHistory& run, WallTime end)
      : snapshot_(snapshot),
        usage_{.history = &run, .end = end, .capacity = resources_of(run)},
        node_peaks_(run.nodes.size()) {
    usage_.ran_step.resize(snapshot.history.steps.size());
    for (const auto& sample : run.samples) note_use(sample.load.node, sample.load.used);
  }

  void add(const AttemptRow& attempt) {
    const double seconds = to_seconds(elapsed_of(snapshot_, attempt));
    const double gpus = gpu_share(snapshot_.history, attempt);
    ++usage_.attempts;
    usage_.ran_step[attempt.step] = true;
    usage_.reserved_cpu_seconds += seconds * attempt.cpus;
    usage_.cpu_seconds += to_seconds(attempt.cpu_time);
    all_ended_ = all_ended_ && has_ended(attempt);
    usage_.gpu_seconds += seconds * gpus;
    note_use(attempt.node, attempt.peak);
    const double length = to_seconds(usage_.elapsed());
    const double from = to_seconds(attempt.began - usage_.history->started.at) / length;
    cpus_.add(from, from + seconds / length, attempt.cpus);
    gpus_.add(from, from + seconds / length, gpus);
    budgets_.add(from, from + seconds / length, static_cast<double>(attempt.budget.count()));
  }

  RunUsage finish() {
    for (const Bytes peak : node_peaks_) usage_.used += peak;
    // An attempt's CPU time is known only at its end.
    if (!all_ended_) usage_.cpu_seconds = std::max(usage_.cpu_seconds, sampled_cpu_seconds(*usage_.history));
    usage_.peak_cpus = cpus_.highest();
    usage_.peak_gpus = gpus_.highest();
    usage_.peak_budgets = Bytes{static_cast<std::int64_t>(budgets_.highest())};
    return usage_;
  }

 private:
  static constexpr std::size_t kBins = 200;

  void note_use(std::uint32_t node, Bytes used) {
    if (node < node_peaks_.size()) node_peaks_[node] = std::max(node_peaks_[node], used);
  }

  const Snapshot& snapshot_;
  RunUsage usage_;
  std::vector<Bytes> node_peaks_;
  bool all_ended_ = true;
  TimeBins cpus_{kBins};
  TimeBins gpus_{kBins};
  TimeBins budgets_{kBins};
};

std::vector<RunUsage> run_usage(const Snapshot& snapshot) {
  const store::History& history = snapshot.history;
  std::vector<WallTime> ends;
  for (std::size_t index = 0; index < history.runs.size(); ++index) {
    const store::RunHistory& run = history.runs[index];
    const WallTime end = snapshot.live[index] ? snapshot.now : last_seen(run);
    ends.push_back(std::max(end, run.started.at + 1ms));
  }
  for (const auto& attempt : history.attempts) {
    if (history.runs[attempt.run].ended) continue;
    ends[attempt.run] = std::max(ends[attempt.run], attempt.began + attempt.elapsed);
  }
  std::vector<RunAccumulator> accumulators;
  for (std::size_t index = 0; index < ends.size(); ++index)
    accumulators.emplace_back(snapshot, history.runs[index], ends[index]);
  for (const auto& attempt : history.attempts) accumulators[attempt.run].add(attempt);
  return transformed(accumulators, &RunAccumulator::finish);
}

}  // namespace

Resources resources_of(const store::RunHistory& run) {
  Resources all;
  for (const auto& node : run.nodes) all += {node.cpus, node.memory_limit, node.resources().gpus};
  return all;
}

double gpu_share(const store::History& history, const AttemptRow& attempt) {
  const std::string_view ids = history.text(attempt.gpus);
  if (ids.empty()) return 0;
  const auto count = static_cast<double>(std::count(ids.begin(), ids.end(), ',') + 1);
  const auto& nodes = history.runs[attempt.run].nodes;
  if (attempt.gpu_budget == Bytes{} || attempt.node >= nodes.size()) return count;
  for (const auto& device : nodes[attempt.node].devices) {
    if (device.id == ids.substr(0, ids.find(',')) && device.memory > attempt.gpu_budget) {
      return count * (attempt.gpu_budget / device.memory);
    }
  }
  return count;
}

WorkflowUsage usage_of(const Snapshot& snapshot) {
  WorkflowUsage usage{.runs = run_usage(snapshot)};
  for (const StepView& step : steps_of(snapshot.history)) {
    if (!step.record->is_expansion) usage.steps.push_back(step_usage(snapshot, step));
  }
  return usage;
}

}  // namespace packrun::view
