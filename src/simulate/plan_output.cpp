#include "packrun/simulate/plan_output.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "packrun/base/text.h"

namespace packrun::simulate {
namespace {

struct LimitWords {
  std::string_view key;
  std::string_view sentence;
};

LimitWords words_for(Bottleneck limit) {
  constexpr std::array<LimitWords, 6> kWords{{
      {"cpus", "CPUs: ready tasks mostly wait for a free CPU"},
      {"memory", "memory: ready tasks mostly wait for memory, while CPUs are free"},
      {"gpus", "GPUs: ready tasks mostly wait for a free GPU"},
      {"counter", "a counter of [limits]: ready tasks mostly wait for it"},
      {"stagger", "`stagger`: ready tasks mostly wait for their turn to start"},
      {"dependencies", "the longest chain of tasks: few wait for room"},
  }};
  return kWords[index_of(limit)];
}

std::string_view word_for(Source source) {
  constexpr std::array<std::string_view, 3> kWords{"recorded", "declared", "assumed"};
  return kWords[index_of(source)];
}

std::string shape_text(const Shape& shape) {
  return fmt::format("{} of {}, {}", count_of(shape.nodes, "node"), to_string(shape.node),
                     shape.time ? "for " + to_string(*shape.time) : "with no time limit");
}

std::string finish_text(const Prediction& prediction) {
  return fmt::format("{} in {}", to_string(prediction.outcome.length),
                     count_of(prediction.outcome.jobs, "job"));
}

/// In whole megabytes where three digits would lose some.
std::string exact_size(Bytes size) {
  return parse_size(to_string(size)) == size ? to_string(size)
                                             : fmt::format("{}M", (size.count() - 1) / mib(1).count() + 1);
}

std::string flags_for(const Shape& shape) {
  std::string flags = fmt::format("--nodes {} --node-cpus {} --node-memory {}", shape.nodes, shape.node.cpus,
                                  exact_size(shape.node.memory));
  if (shape.node.gpus > 0) flags += fmt::format(" --node-gpus {}", shape.node.gpus);
  if (shape.time) flags += " --time " + to_string(*shape.time);
  return flags;
}

std::string step_table(const std::vector<StepStats>& steps) {
  std::size_t width = 4;
  for (const StepStats& step : steps) width = std::max(width, step.name.size());
  const auto row = [&](std::string_view name, std::string_view tasks, std::string_view time,
                       std::string_view memory) {
    return fmt::format("{:{}}  {:>8}  {:<17}  {}\n", name, width, tasks, time, memory);
  };
  std::string text = row("Step", "Tasks", "Mean time", "Most memory");
  for (const StepStats& step : steps) {
    const bool unknown = step.memory_source == Source::assumed;
    text += row(step.name, std::to_string(step.tasks),
                fmt::format("{} {}", to_string(step.mean_time), word_for(step.time_source)),
                unknown ? "unknown"
                        : fmt::format("{} {}", to_string(step.largest_peak), word_for(step.memory_source)));
  }
  return text;
}

std::string json_list(const std::vector<std::string>& texts) {
  std::vector<std::string> quoted;
  quoted.reserve(texts.size());
  for (const std::string& text : texts) quoted.push_back(json_quote(text));
  return "[" + join(quoted, ", ") + "]";
}

std::string json_fields(const Prediction& prediction) {
  const Shape& shape = prediction.shape;
  const SimResult& outcome = prediction.outcome;
  const auto shares = [](const ResourceSeconds& work) {
    return fmt::format(R"({{"cpus": {:.4f}, "memory": {:.4f}, "gpus": {:.4f}}})", work.cpus, work.bytes,
                       work.gpus);
  };
  return fmt::format(
      R"("makespan_seconds": {:.3f}, "jobs": {}, "tasks": {}, "unfinished": {}, "memory_stops": {}, )"
      R"("interrupted": {}, "limit": "{}", "reserved": {}, "used": {}, "shape": {{"nodes": {}, "node_cpus": {}, )"
      R"("node_memory": {}, "node_gpus": {}, "time_seconds": {}}})",
      to_seconds(outcome.length), outcome.jobs, outcome.done + prediction.unfinished, prediction.unfinished,
      outcome.memory_stops, outcome.interrupted, words_for(prediction.limit).key, shares(prediction.reserved),
      shares(prediction.used), shape.nodes, shape.node.cpus, shape.node.memory.count(), shape.node.gpus,
      shape.time ? fmt::format("{:.3f}", to_seconds(*shape.time)) : "null");
}

}  // namespace

std::string plan_text(const Plan& plan) {
  const Prediction& prediction = plan.prediction;
  const SimResult& outcome = prediction.outcome;
  std::string text;
  const auto line = [&](std::string_view label, std::string_view value) {
    text += fmt::format("{:<12} {}\n", label, value);
  };
  const auto use = [&](std::string_view label, double reserved, double used) {
    line(label, fmt::format("{:.0f}% reserved, {:.0f}% used", 100 * reserved, 100 * used));
  };
  const auto offer = [&](std::string_view label, const Prediction& other) {
    line(label, fmt::format("{}: {}", shape_text(other.shape), finish_text(other)));
    line("", flags_for(other.shape));
  };

  if (!plan.steps.empty()) text += step_table(plan.steps) + "\n";
  line("Job", fmt::format("{} ({})", shape_text(prediction.shape), plan.shape_source));
  if (prediction.unfinished > 0) {
    line("Unfinished", fmt::format("{} of {}", prediction.unfinished,
                                   count_of(outcome.done + prediction.unfinished, "task")));
    for (const std::string& problem : prediction.problems) line("", problem);
  }
  if (outcome.done > 0) {
    line(prediction.unfinished > 0 ? "The others" : "Finishes in", finish_text(prediction));
    use("CPUs", prediction.reserved.cpus, prediction.used.cpus);
    use("Memory", prediction.reserved.bytes, prediction.used.bytes);
    if (prediction.shape.node.gpus > 0)
      line("GPUs", fmt::format("{:.0f}% reserved", 100 * prediction.reserved.gpus));
    if (outcome.memory_stops + outcome.interrupted > 0) {
      line("Stops",
           fmt::format("{} for memory, {} at a time limit", outcome.memory_stops, outcome.interrupted));
    }
    line("Limit", words_for(prediction.limit).sentence);
  }
  if (plan.advice) {
    text += "\n";
    offer("Recommended", plan.advice->lean);
    if (plan.advice->faster) offer("Faster", *plan.advice->faster);
  }
  if (!plan.notes.empty()) text += "\n";
  for (const std::string& note : plan.notes) text += "note: " + note + "\n";
  return text;
}

std::string plan_json(const Plan& plan) {
  std::vector<std::string> steps;
  steps.reserve(plan.steps.size());
  for (const StepStats& step : plan.steps) {
    steps.push_back(fmt::format(
        R"({{"step": {}, "tasks": {}, "mean_seconds": {:.3f}, "time_source": "{}", "peak_memory": {}, "memory_source": "{}"}})",
        json_quote(step.name), step.tasks, to_seconds(step.mean_time), word_for(step.time_source),
        step.largest_peak.count(), word_for(step.memory_source)));
  }
  const auto object = [](const Prediction& prediction) { return "{" + json_fields(prediction) + "}"; };
  return fmt::format(R"({{{}, "problems": {}, "steps": [{}], "recommended": {}, "faster": {}, "notes": {}}})"
                     "\n",
                     json_fields(plan.prediction), json_list(plan.prediction.problems), join(steps, ", "),
                     plan.advice ? object(plan.advice->lean) : "null",
                     plan.advice && plan.advice->faster ? object(*plan.advice->faster) : "null",
                     json_list(plan.notes));
}

}  // namespace packrun::simulate
