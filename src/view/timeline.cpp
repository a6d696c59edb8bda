#include "view/timeline.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "packrun/base/text.h"
#include "view/measures.h"

namespace packrun::view {
namespace {

/// The page has this many colours for steps, and then starts again.
constexpr std::size_t kColours = 8;
constexpr int kMicroseconds = 6;

double in_mib(Bytes size) { return size / mib(1); }

/// The steps that the timeline names: the workflow's in order, and then those that it has lost.
class StepOrder {
 public:
  explicit StepOrder(const store::History& history) : places_(history.steps.size()) {
    std::vector<bool> seen(history.steps.size());
    for (const StepView& step : steps_of(history)) {
      if (!step.record->is_expansion) names_.push_back(step.record->name);
      if (step.history == nullptr) continue;
      const auto index = static_cast<std::size_t>(step.history - history.steps.data());
      seen[index] = true;
      if (!step.record->is_expansion) places_[index] = names_.size() - 1;
    }
    for (std::size_t index = 0; index < seen.size(); ++index) {
      if (seen[index]) continue;
      places_[index] = names_.size();
      names_.push_back(history.steps[index].name);
    }
  }

  const std::vector<std::string>& names() const { return names_; }
  /// Nothing for the reading of a set, which runs on no node.
  std::optional<std::size_t> place_of(const store::AttemptRow& attempt) const {
    return places_[attempt.step];
  }

 private:
  std::vector<std::string> names_;
  std::vector<std::optional<std::size_t>> places_;
};

/// One row's figures, bin by bin. Memory is in MiB.
struct RowSeries {
  explicit RowSeries(std::size_t bins)
      : cpus(bins), limit(bins), used(bins), failures(bins), reserved(bins) {}

  std::vector<double> cpus;
  std::vector<double> limit;
  std::vector<double> used;  ///< The highest.
  std::vector<int> failures;
  Bins reserved;
  std::vector<Bins> cpus_by_colour;
};

/// A run has the bins whose middles it covers, so that one run after another on a node never adds up.
std::size_t edge_near(const TimelineLayout& layout, double seconds) {
  return std::min(static_cast<std::size_t>(std::lround(layout.in_bins(seconds))), layout.bins());
}

/// By node. A sample holds the highest use since the one before.
std::vector<std::vector<const store::NodeSample*>> samples_by_node(const store::RunHistory& run) {
  std::vector<std::vector<const store::NodeSample*>> samples(run.nodes.size());
  for (const store::NodeSample& sample : run.samples) samples[sample.load.node].push_back(&sample);
  return samples;
}

void add_run(std::vector<RowSeries>& rows, const TimelineLayout& layout, const RunFigures& run) {
  const auto samples = samples_by_node(*run.run);
  for (std::size_t node = 0; node < samples.size(); ++node) {
    const Span span = layout.span_of(run, node);
    const std::size_t first = edge_near(layout, span.from);
    const std::size_t end = edge_near(layout, span.to);
    if (first >= end) continue;
    std::vector<double> used(layout.bins());
    std::size_t from = first;
    for (const store::NodeSample* sample : samples[node]) {
      const std::size_t to = std::clamp(edge_near(layout, layout.place(run, sample->at)), from, end);
      for (std::size_t bin = std::min(from, end - 1); bin < std::min(std::max(to, from + 1), end); ++bin) {
        used[bin] = std::max(used[bin], in_mib(sample->load.used));
      }
      from = to;
    }
    RowSeries& row = rows[layout.row_of(run, node)];
    for (std::size_t bin = first; bin < end; ++bin) {
      row.cpus[bin] += run.run->nodes[node].cpus;
      row.limit[bin] += in_mib(run.run->nodes[node].memory_limit);
      row.used[bin] += used[bin];
    }
  }
}

bool is_failure(protocol::Ending ending) {
  return ending != protocol::Ending::none && ending != protocol::Ending::done &&
         ending != protocol::Ending::interrupted && ending != protocol::Ending::lost;
}

std::vector<RowSeries> row_series(const Snapshot& snapshot, const TimelineLayout& layout,
                                  const StepOrder& steps) {
  std::vector<RowSeries> rows(layout.rows().size(), RowSeries(layout.bins()));
  for (RowSeries& row : rows) {
    row.cpus_by_colour.assign(std::min(steps.names().size(), kColours), Bins(layout.bins()));
  }
  for (const RunFigures* run : layout.runs()) add_run(rows, layout, *run);
  for (const store::AttemptRow& attempt : snapshot.history.attempts) {
    const auto step = steps.place_of(attempt);
    if (!step) continue;
    RowSeries& row = rows[layout.row_of(attempt)];
    const Span span = layout.span_of(attempt);
    layout.add(row.reserved, span, in_mib(attempt.budget));
    layout.add(row.cpus_by_colour[*step % kColours], span, attempt.cpus);
    if (is_failure(attempt.ending)) {
      ++row.failures[std::min(static_cast<std::size_t>(layout.in_bins(span.to)), layout.bins() - 1)];
    }
  }
  return rows;
}

/// Every attempt as an array. Nothing if they would take too much room.
std::optional<std::string> bars(const Snapshot& snapshot, const TimelineLayout& layout,
                                const StepOrder& steps) {
  constexpr std::size_t kMostBars = 12'000;
  constexpr std::size_t kLongestTimeline = 1'200'000;
  const store::History& history = snapshot.history;
  if (history.attempts.size() > kMostBars) return std::nullopt;
  JsonWriter json;
  json.begin_array();
  for (const store::AttemptRow& attempt : history.attempts) {
    const auto step = steps.place_of(attempt);
    if (!step) continue;
    const Span span = layout.span_of(attempt);
    const Measures measures = measures_of(snapshot, &attempt);
    json.begin_array().value(layout.row_of(attempt)).value(*step);
    json.value(history.steps[attempt.step].items[attempt.task]).value(attempt.number);
    json.rounded(span.from, kMicroseconds).rounded(span.to - span.from, kMicroseconds).value(attempt.cpus);
    json.value(name_of(ending_of(snapshot, attempt))).value(measures.budget).value(measures.peak);
    json.end_array();
    if (json.size() > kLongestTimeline) return std::nullopt;
  }
  return json.end_array().take();
}

void write_axis(JsonWriter& json, const TimelineLayout& layout) {
  json.field("seconds", layout.axis().seconds()).key("sections").begin_array();
  for (const auto& section : layout.axis().sections()) {
    json.begin_object().field("from", section.from).field("began", section.began);
    json.field("ended", section.ended).end_object();
  }
  json.end_array().key("runs").begin_array();
  for (const RunFigures* run : layout.runs()) {
    const Span span = layout.span_of(*run);
    json.begin_object().field("job", run->run->started.owner.job).field("shape", shape_of(*run->run));
    json.field("from", span.from).field("to", span.to).field("had", to_string(run->had)).end_object();
  }
  json.end_array();
}

}  // namespace

void write_timeline(JsonWriter& json, const Snapshot& snapshot, const TimelineLayout& layout) {
  const StepOrder steps(snapshot.history);
  const auto each_attempt = bars(snapshot, layout, steps);
  write_axis(json.begin_object(), layout);
  json.field("steps", steps.names()).field("attempts", snapshot.history.attempts.size());
  json.key("bars").raw(each_attempt.value_or("null")).key("rows").begin_array();
  const auto series = row_series(snapshot, layout, steps);
  for (std::size_t index = 0; index < series.size(); ++index) {
    const RowSeries& row = series[index];
    json.begin_object().field("name", layout.rows()[index].name).field("nodes", layout.rows()[index].nodes);
    json.key("cpus").rounded(row.cpus, 0).key("limit").rounded(row.limit, 0);
    json.key("used").rounded(row.used, 0).key("reserved").rounded(row.reserved.averages(), 0);
    if (!each_attempt) {
      json.field("failures", row.failures).key("layers").begin_array();
      for (const Bins& layer : row.cpus_by_colour) json.rounded(layer.averages(), 2);
      json.end_array();
    }
    json.end_object();
  }
  json.end_array().end_object();
}

}  // namespace packrun::view
