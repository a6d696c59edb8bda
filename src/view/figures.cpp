#include "view/figures.h"

#include <algorithm>
#include <utility>

#include "view/bins.h"

namespace packrun::view {
namespace {

template <class Value>
Spread<Value> spread_of(const std::vector<const store::AttemptRow*>& attempts,
                        Value store::AttemptRow::*figure) {
  if (attempts.empty()) return {};
  std::vector<Value> values;
  values.reserve(attempts.size());
  for (const auto* attempt : attempts) values.push_back(attempt->*figure);
  const auto ranked = [&](std::size_t tenths) {
    const auto place = values.begin() + static_cast<std::ptrdiff_t>(values.size() * tenths / 10);
    std::nth_element(values.begin(), place, values.end());
    return *place;
  };
  return {.least = *std::min_element(values.begin(), values.end()),
          .median = ranked(5),
          .ninth_decile = ranked(9),
          .most = *std::max_element(values.begin(), values.end())};
}

bool needed_more_memory(protocol::Ending ending) {
  return ending == protocol::Ending::memory_stop || ending == protocol::Ending::over_max_memory ||
         ending == protocol::Ending::allocation_failed;
}

StepFigures step_figures(const Snapshot& snapshot, const StepView& step) {
  const store::History& history = snapshot.history;
  StepFigures figures{.step = step};
  double seconds = 0;
  double cpu_seconds = 0;
  for_each_task(snapshot, step, [&](const TaskView& task) {
    ++figures.tasks;
    if (task.state == store::TaskState::pending || task.state == store::TaskState::running)
      ++figures.remaining;
    if (task.last == nullptr) return;
    // Stops before its previous success are old news.
    for (const store::AttemptRow* attempt = task.last;;) {
      if (needed_more_memory(attempt->ending)) {
        ++figures.memory_stops;
        if (task.state != store::TaskState::done)
          figures.stopped_peak = std::max(figures.stopped_peak, attempt->peak);
      }
      if (attempt->previous == store::kNone) break;
      attempt = &history.attempts[attempt->previous];
      if (attempt->ending == protocol::Ending::done) break;
    }
    if (task.last->ending != protocol::Ending::done) return;
    figures.done.push_back(task.last);
    figures.gpu_peak = std::max(figures.gpu_peak, task.last->gpu_peak);
    figures.work += to_seconds(task.last->elapsed) * task.last->cpus;
    seconds += to_seconds(task.last->elapsed);
    cpu_seconds += to_seconds(task.last->cpu_time);
  });
  figures.peak = spread_of(figures.done, &store::AttemptRow::peak);
  figures.budget = spread_of(figures.done, &store::AttemptRow::budget);
  figures.elapsed = spread_of(figures.done, &store::AttemptRow::elapsed);
  if (seconds > 0) figures.busy_cpus = cpu_seconds / seconds;
  return figures;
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
class RunTally {
 public:
  RunTally(const Snapshot& snapshot, const store::RunHistory& run, WallTime end)
      : snapshot_(snapshot),
        figures_{.run = &run, .end = end, .had = resources_of(run)},
        node_peaks_(run.nodes.size()) {
    figures_.ran_step.resize(snapshot.history.steps.size());
    for (const auto& sample : run.samples) note_use(sample.load.node, sample.load.used);
  }

  void add(const store::AttemptRow& attempt) {
    const double seconds = to_seconds(elapsed_of(snapshot_, attempt));
    const double gpus = gpu_share(snapshot_.history, attempt);
    ++figures_.attempts;
    figures_.ran_step[attempt.step] = true;
    figures_.work += seconds * attempt.cpus;
    figures_.cpu_seconds += to_seconds(attempt.cpu_time);
    all_ended_ =
        all_ended_ && attempt.ending != protocol::Ending::none && attempt.ending != protocol::Ending::lost;
    figures_.gpu_seconds += seconds * gpus;
    note_use(attempt.node, attempt.peak);
    const double span = to_seconds(figures_.elapsed());
    const double from = to_seconds(attempt.began - figures_.run->started.at) / span;
    cpus_.add(from, from + seconds / span, attempt.cpus);
    gpus_.add(from, from + seconds / span, gpus);
    budgets_.add(from, from + seconds / span, static_cast<double>(attempt.budget.count()));
  }

  RunFigures finish() {
    for (const Bytes peak : node_peaks_) figures_.used += peak;
    // An attempt's CPU time is known only at its end.
    if (!all_ended_)
      figures_.cpu_seconds = std::max(figures_.cpu_seconds, sampled_cpu_seconds(*figures_.run));
    figures_.most_cpus = cpus_.highest();
    figures_.most_gpus = gpus_.highest();
    figures_.most_budgets = Bytes{static_cast<std::int64_t>(budgets_.highest())};
    return figures_;
  }

 private:
  static constexpr std::size_t kBins = 200;

  void note_use(std::uint32_t node, Bytes used) {
    if (node < node_peaks_.size()) node_peaks_[node] = std::max(node_peaks_[node], used);
  }

  const Snapshot& snapshot_;
  RunFigures figures_;
  std::vector<Bytes> node_peaks_;
  bool all_ended_ = true;
  Bins cpus_{kBins};
  Bins gpus_{kBins};
  Bins budgets_{kBins};
};

std::vector<RunFigures> run_figures(const Snapshot& snapshot) {
  const store::History& history = snapshot.history;
  std::vector<WallTime> ends;
  for (std::size_t index = 0; index < history.runs.size(); ++index) {
    const store::RunHistory& run = history.runs[index];
    const WallTime end = snapshot.live[index] ? snapshot.now : last_seen(run);
    ends.push_back(std::max(end, run.started.at + std::chrono::milliseconds(1)));
  }
  for (const auto& attempt : history.attempts) {
    if (history.runs[attempt.run].ended) continue;
    ends[attempt.run] = std::max(ends[attempt.run], attempt.began + attempt.elapsed);
  }
  std::vector<RunTally> tallies;
  for (std::size_t index = 0; index < ends.size(); ++index)
    tallies.emplace_back(snapshot, history.runs[index], ends[index]);
  for (const auto& attempt : history.attempts) tallies[attempt.run].add(attempt);
  std::vector<RunFigures> runs;
  runs.reserve(tallies.size());
  for (auto& tally : tallies) runs.push_back(tally.finish());
  return runs;
}

}  // namespace

Resources resources_of(const store::RunHistory& run) {
  Resources all;
  for (const auto& node : run.nodes) {
    all = {all.cpus + node.cpus, all.memory + node.memory_limit, all.gpus + node.resources().gpus};
  }
  return all;
}

double gpu_share(const store::History& history, const store::AttemptRow& attempt) {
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

Figures figures_of(const Snapshot& snapshot) {
  Figures figures{.runs = run_figures(snapshot)};
  for (const StepView& step : steps_of(snapshot.history)) {
    if (!step.record->is_expansion) figures.steps.push_back(step_figures(snapshot, step));
  }
  return figures;
}

}  // namespace packrun::view
