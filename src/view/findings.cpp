#include "view/findings.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "packrun/base/text.h"
#include "view/requests.h"

namespace packrun::view {
namespace {

/// Using less than this share of what was asked for is worth a word.
constexpr double kWasteful = 0.5;

std::string table_name(std::string_view kind, const std::string& name) {
  const auto bare = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-'; };
  return fmt::format("[{}.{}]", kind, std::all_of(name.begin(), name.end(), bare) ? name : json_quote(name));
}

template <class Figure>
std::string setting(std::string_view key, Figure figure) {
  return fmt::format("{} = \"{}\"", key, to_string(figure));
}

/// Returns whether any is notable.
bool add_job_findings(std::vector<Finding>& findings, const JobRequest& job, bool work_remains) {
  const RunFigures& run = *job.basis;
  const auto& started = run.run->started;
  const bool asked = !started.owner.job.empty();
  const std::string had = asked ? "You asked for" : "The run had";
  const double seconds = to_seconds(run.elapsed());
  bool any_notable = false;
  const auto add = [&](std::string_view topic, double share, bool notable, std::string text) {
    any_notable = any_notable || (asked && notable);
    if (const auto shape = shape_of(*run.run); !shape.empty()) text += fmt::format(" ({} jobs)", shape);
    findings.push_back({std::string(topic), std::move(text), asked && notable, std::min(share, 1.0)});
  };
  if (run.had.memory > Bytes{}) {
    const double share = run.used / run.had.memory;
    add("Memory used", share, share < kWasteful && job.node.memory * job.nodes < run.had.memory,
        fmt::format("{} {} and used {}", had, to_string(run.had.memory), to_string(run.used)));
  }
  const double busy = run.cpu_seconds / seconds;
  add("CPUs busy", busy / run.had.cpus, run.had.cpus > 1 && busy < kWasteful * run.had.cpus,
      fmt::format("{} {} and kept {:.1f} busy on average; tasks reserved {:.1f}", had,
                  count_of(run.had.cpus, "CPU"), busy, run.work / seconds));
  if (run.had.gpus > 0) {
    const double share = std::min(run.gpu_seconds / seconds / run.had.gpus, 1.0);
    add("GPUs held", share, share < kWasteful,
        fmt::format("{} {}, and tasks held {:.0f}% of that", had, count_of(run.had.gpus, "GPU"),
                    100 * share));
  }
  if (started.time_limit && *started.time_limit > Duration{}) {
    const Duration limit = *started.time_limit;
    const Duration needed = job.time.value_or(limit);
    const double share = seconds / to_seconds(limit);
    std::string text = fmt::format("{} {} and used {}", had, to_string(limit), to_string(run.elapsed()));
    const bool too_short = needed > limit && work_remains;
    if (too_short) text += "; the whole workflow needs up to " + to_string(needed);
    add("Time used", share, too_short || (!work_remains && needed < limit * kWasteful), text);
  }
  return any_notable;
}

void advise_job(Advice& advice, const JobRequest& job, bool work_remains) {
  if (const auto& id = job.basis->run->started.owner.job; !id.empty()) advice.jobs.push_back(id);
  const std::string shape = shape_of(*job.basis->run);
  Settings settings{
      .table = shape.empty() ? "[job]" : table_name("jobs", shape),
      .lines = {fmt::format("nodes = {}", job.nodes), fmt::format("node_cpus = {}", job.node.cpus),
                setting("node_memory", job.node.memory)},
      .notable = add_job_findings(advice.findings, job, work_remains)};
  if (job.node.gpus > 0) settings.lines.push_back(fmt::format("node_gpus = {}", job.node.gpus));
  if (job.time) settings.lines.push_back(setting("time", *job.time));
  advice.settings.push_back(std::move(settings));
}

std::optional<std::string> memory_finding(const StepFigures& step, Bytes request) {
  constexpr Bytes kWorthSaving = mib(256);
  const auto& declared = step.step.record->memory;
  const std::string peak = to_string(std::max(step.peak.most, step.stopped_peak));
  if (step.memory_stops > 0) {
    return fmt::format("ran out of memory {}, and reached {}",
                       step.memory_stops == 1 ? "once" : count_of(step.memory_stops, "time"), peak);
  }
  if (declared && step.peak.most > *declared)
    return fmt::format("reserves {} but reached {}", to_string(*declared), peak);
  if (declared && request < declared->scaled(kWasteful) && *declared - request >= kWorthSaving) {
    return fmt::format("reserves {} and never passed {}", to_string(*declared), peak);
  }
  return std::nullopt;
}

void advise_step(Advice& advice, const StepFigures& step) {
  const store::StepRecord& record = *step.step.record;
  const StepRequest request = request_for(step);
  Settings settings{.table = table_name("steps", record.name)};
  const auto found = [&](const std::string& text) {
    advice.findings.push_back({.topic = record.name, .text = record.name + " " + text, .notable = true});
    settings.notable = true;
  };
  if (request.cpus != std::max(record.cpus, 1)) {
    found(fmt::format("reserves {} and keeps {:.1f} busy", count_of(record.cpus, "CPU"), step.busy_cpus));
    settings.lines.push_back(fmt::format("cpus = {}", request.cpus));
  }
  if (request.memory) {
    if (const auto text = memory_finding(step, *request.memory)) found(*text);
    settings.lines.push_back(setting("memory", *request.memory));
  }
  if (request.time) settings.lines.push_back(setting("time", *request.time));
  if (!settings.lines.empty()) advice.settings.push_back(std::move(settings));
}

}  // namespace

Advice advise(const Figures& figures, const store::History& history) {
  const bool work_remains = std::any_of(figures.steps.begin(), figures.steps.end(),
                                        [](const StepFigures& step) { return step.remaining > 0; });
  Advice advice;
  for (const auto& job : job_requests(figures, history)) advise_job(advice, job, work_remains);
  for (const auto& step : figures.steps) advise_step(advice, step);
  return advice;
}

}  // namespace packrun::view
