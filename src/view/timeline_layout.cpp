#include "view/timeline_layout.h"

#include <algorithm>
#include <map>
#include <utility>

namespace packrun::view {
namespace {

constexpr std::size_t kMostNodeRows = 200;
constexpr std::size_t kMostBins = 600;
constexpr std::size_t kMostCells = 16'000;

std::vector<const RunFigures*> runs_to_show(const Snapshot& snapshot, const Figures& figures) {
  std::vector<const RunFigures*> runs;
  for (std::size_t index = 0; index < figures.runs.size(); ++index) {
    if (figures.runs[index].attempts > 0 || snapshot.live[index]) runs.push_back(&figures.runs[index]);
  }
  return runs;
}

}  // namespace

TimelineLayout::TimelineLayout(const Snapshot& snapshot, const Figures& figures)
    : snapshot_(snapshot), figures_(figures), runs_(runs_to_show(snapshot, figures)), axis_(runs_) {
  for (const RunFigures& run : figures.runs) starts_.push_back(axis_.place(run.run->started.at));
  assign_rows();
  bins_ = std::min(kMostBins, kMostCells / std::max<std::size_t>(rows_.size(), 1));
}

void TimelineLayout::assign_rows() {
  // Shorter names first, so that n2 comes before n10.
  std::map<std::pair<std::size_t, std::string_view>, std::size_t> row_by_name;
  for (const RunFigures* run : runs_) {
    for (const protocol::NodeInfo& node : run->run->nodes) row_by_name[{node.name.size(), node.name}];
  }
  const std::size_t per_row = (row_by_name.size() + kMostNodeRows - 1) / kMostNodeRows;
  for (auto& [name, row] : row_by_name) {
    if (rows_.empty() || rows_.back().nodes == per_row) rows_.push_back({.name = std::string(name.second)});
    ++rows_.back().nodes;
    row = rows_.size() - 1;
  }
  row_of_.resize(figures_.runs.size());
  for (const RunFigures* run : runs_) {
    for (const protocol::NodeInfo& node : run->run->nodes) {
      row_of_[index_of_run(*run)].push_back(row_by_name.at({node.name.size(), node.name}));
    }
  }
}

std::size_t TimelineLayout::index_of_run(const RunFigures& run) const {
  return static_cast<std::size_t>(&run - figures_.runs.data());
}

std::size_t TimelineLayout::row_of(const RunFigures& run, std::size_t node) const {
  return row_of_[index_of_run(run)][node];
}

double TimelineLayout::place(const RunFigures& run, WallTime time) const {
  const WallTime began = run.run->started.at;
  return starts_[index_of_run(run)] + to_seconds(std::clamp(time, began, run.end) - began);
}

Span TimelineLayout::span_of(const RunFigures& run) const {
  return {starts_[index_of_run(run)], place(run, run.end)};
}

Span TimelineLayout::span_of(const RunFigures& run, std::size_t node) const {
  Span span = span_of(run);
  for (const record::NodeLeft& left : run.run->nodes_left) {
    if (left.node == node) span.to = place(run, left.at);
  }
  return span;
}

Span TimelineLayout::span_of(const store::AttemptRow& attempt) const {
  const RunFigures& run = figures_.runs[attempt.run];
  return {place(run, attempt.began), place(run, attempt.began + elapsed_of(snapshot_, attempt))};
}

}  // namespace packrun::view
