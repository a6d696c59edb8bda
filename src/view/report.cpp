#include "packrun/view/report.h"

#include <algorithm>

#include "view/findings.h"
#include "view/overview.h"
#include "view/page.h"
#include "view/report_table.h"
#include "view/timeline.h"

namespace packrun::view {
namespace {

void write_advice(JsonWriter& json, const Advice& advice) {
  json.begin_object().field("jobs", advice.jobs).key("findings").begin_array();
  for (const Finding& finding : advice.findings) {
    json.begin_object().field("topic", finding.topic).field("text", finding.text);
    json.field("notable", finding.notable).field("share", finding.share).end_object();
  }
  json.end_array().key("settings").begin_array();
  for (const Settings& settings : advice.settings) {
    json.begin_object().field("table", settings.table).field("lines", settings.lines).end_object();
  }
  json.end_array().end_object();
}

template <class Value>
void write_spread(JsonWriter& json, std::string_view name, const Spread<Value>& spread) {
  json.key(name).begin_object().field("least", spread.least).field("median", spread.median);
  json.field("ninth_decile", spread.ninth_decile).field("most", spread.most).end_object();
}

/// Tasks at even ranks from the smallest peak to the largest.
void write_peaks(JsonWriter& json, const StepFigures& step, std::size_t most) {
  std::vector<std::pair<Bytes, const store::AttemptRow*>> ranked;
  ranked.reserve(step.done.size());
  for (const store::AttemptRow* attempt : step.done) ranked.emplace_back(attempt->peak, attempt);
  std::sort(ranked.begin(), ranked.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
  const std::size_t count = std::min(ranked.size(), most);
  json.key("peaks").begin_array();
  for (std::size_t i = 0; i < count; ++i) {
    const store::AttemptRow& attempt =
        *ranked[i * (ranked.size() - 1) / std::max<std::size_t>(count - 1, 1)].second;
    json.begin_array().value(step.step.history->items[attempt.task]).value(attempt.peak);
    json.value(attempt.budget).end_array();
  }
  json.end_array();
}

/// How many tasks fall in each equal part of the time from zero to the longest.
std::vector<std::int64_t> histogram(const StepFigures& step) {
  constexpr std::int64_t kParts = 30;
  std::vector<std::int64_t> counts(kParts);
  for (const store::AttemptRow* attempt : step.done) {
    const std::int64_t part = attempt->elapsed * kParts / std::max(step.elapsed.most, Duration{1});
    ++counts[static_cast<std::size_t>(std::clamp<std::int64_t>(part, 0, kParts - 1))];
  }
  return counts;
}

void write_steps(JsonWriter& json, const std::vector<StepFigures>& steps) {
  constexpr std::size_t kMostPoints = 4000;
  const std::size_t points = std::clamp<std::size_t>(kMostPoints / (steps.size() + 1), 2, 120);
  json.begin_array();
  for (const StepFigures& step : steps) {
    if (step.done.empty()) continue;
    const store::StepRecord& record = *step.step.record;
    json.begin_object().field("step", record.name).field("done", step.done.size());
    json.field("cpus", record.cpus).field("gpus", record.gpus).key("busy_cpus").rounded(step.busy_cpus, 2);
    json.field("memory_stops", step.memory_stops).field("gpu_peak", step.gpu_peak);
    write_spread(json, "peak", step.peak);
    write_spread(json, "budget", step.budget);
    write_spread(json, "seconds", step.elapsed);
    write_peaks(json, step, points);
    json.field("durations", histogram(step)).end_object();
  }
  json.end_array();
}

}  // namespace

std::string report_data(const Snapshot& snapshot) {
  constexpr std::size_t kMostFailureGroups = 30;
  const Figures figures = figures_of(snapshot);
  const TimelineLayout layout(snapshot, figures);
  Overview overview = overview_of(snapshot);
  overview.failures.resize(std::min(overview.failures.size(), kMostFailureGroups));

  JsonWriter json;
  json.begin_object().field("now", snapshot.now).field("arguments", snapshot.arguments);
  write_overview(json.key("status").begin_object(), snapshot, overview);
  write_advice(json.end_object().key("advice"), advise(figures, snapshot.history));
  write_timeline(json.key("timeline"), snapshot, layout);
  write_gpu_use(json.key("gpus"), snapshot, layout);
  write_steps(json.key("steps"), figures.steps);
  write_table(json.key("table"), snapshot, {});
  return json.end_object().take();
}

std::string table_data(const Snapshot& snapshot, const TableQuery& query) {
  JsonWriter json;
  write_table(json, snapshot, query);
  return json.take();
}

std::string report_page(std::string_view data, bool live) {
  ensure(data.find('<') == std::string_view::npos, "the page's data cannot end its script element");
  std::string page(page_template());
  const auto fill = [&](std::string_view place, std::string_view text) {
    page.replace(page.find(place), place.size(), text);
  };
  fill("{{live}}", live ? "true" : "false");
  fill("{{data}}", data);
  return page;
}

}  // namespace packrun::view
