#include "view/web/timeline.h"

#include <algorithm>
#include <map>
#include <utility>

namespace packrun::view {
namespace {

constexpr std::size_t kMaxNodeRows = 200;
constexpr std::size_t kMaxBins = 600;
constexpr std::size_t kMaxCells = 16'000;

}  // namespace

TimelineLayout::TimelineLayout(const Snapshot& snapshot, const WorkflowUsage& usage)
    : snapshot_(snapshot), usage_(usage) {
  for (std::size_t index = 0; index < usage.runs.size(); ++index) {
    if (usage.runs[index].attempts > 0 || snapshot.live[index]) runs_.push_back(&usage.runs[index]);
  }
  build_axis();
  assign_rows();
  bins_ = std::min(kMaxBins, kMaxCells / std::max<std::size_t>(rows_.size(), 1));
}

void TimelineLayout::build_axis() {
  std::vector<const RunUsage*> runs = runs_;
  std::ranges::sort(runs, {}, [](const RunUsage* run) { return run->history->started.at; });
  starts_.resize(usage_.runs.size());
  for (const RunUsage* run : runs) {
    const WallTime began = run->history->started.at;
    if (sections_.empty() || began > sections_.back().ended) sections_.push_back({began, began, seconds_});
    Section& section = sections_.back();
    section.ended = std::max(section.ended, run->end);
    starts_[index_of_run(*run)] = section.from + to_seconds(began - section.began);
    seconds_ = section.from + to_seconds(section.ended - section.began);
  }
}

void TimelineLayout::assign_rows() {
  // Shorter names first, so that n2 comes before n10.
  std::map<std::pair<std::size_t, std::string_view>, std::size_t> row_by_name;
  for (const RunUsage* run : runs_) {
    for (const protocol::NodeInfo& node : run->history->nodes) row_by_name[{node.name.size(), node.name}];
  }
  const std::size_t per_row = (row_by_name.size() + kMaxNodeRows - 1) / kMaxNodeRows;
  for (auto& [name, row] : row_by_name) {
    if (rows_.empty() || rows_.back().nodes == per_row) rows_.push_back({.name = std::string(name.second)});
    ++rows_.back().nodes;
    row = rows_.size() - 1;
  }
  row_of_.resize(usage_.runs.size());
  for (const RunUsage* run : runs_) {
    for (const protocol::NodeInfo& node : run->history->nodes) {
      row_of_[index_of_run(*run)].push_back(row_by_name.at({node.name.size(), node.name}));
    }
  }
}

std::size_t TimelineLayout::index_of_run(const RunUsage& run) const {
  return static_cast<std::size_t>(&run - usage_.runs.data());
}

std::size_t TimelineLayout::row_of(const RunUsage& run, std::size_t node) const {
  return row_of_[index_of_run(run)][node];
}

double TimelineLayout::place(const RunUsage& run, WallTime time) const {
  const WallTime began = run.history->started.at;
  return starts_[index_of_run(run)] + to_seconds(std::clamp(time, began, run.end) - began);
}

AxisInterval TimelineLayout::interval_of(const RunUsage& run) const {
  return {starts_[index_of_run(run)], place(run, run.end)};
}

AxisInterval TimelineLayout::interval_of(const RunUsage& run, std::size_t node) const {
  AxisInterval interval = interval_of(run);
  for (const record::NodeLeft& left : run.history->nodes_left) {
    if (left.node == node) interval.to = place(run, left.at);
  }
  return interval;
}

AxisInterval TimelineLayout::interval_of(const AttemptRow& attempt) const {
  const RunUsage& run = usage_.runs[attempt.run];
  return {place(run, attempt.began), place(run, attempt.began + elapsed_of(snapshot_, attempt))};
}

}  // namespace packrun::view
