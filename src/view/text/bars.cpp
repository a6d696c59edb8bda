#include "view/text/bars.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <string>

namespace packrun::view {
namespace {

constexpr std::size_t kUsageCells = 8;

/// One row of the table of nodes, or the sum of several.
struct NodeUsageRow {
  std::string name;
  Resources all;
  record::NodeLoad load;
  std::optional<std::string> left;

  void add(const JobNode& node) {
    all += {node.info.cpus, node.info.memory_limit, node.info.resources().gpus};
    if (!node.load) return;
    load.reserved += node.load->reserved;
    load.used += node.load->used;
    load.busy_cpus += node.load->busy_cpus;
  }

  std::string cpus_text() const {
    return fmt::format("{:.{}f}/{}/{}", load.busy_cpus, load.busy_cpus < 100 ? 1 : 0, load.reserved.cpus,
                       all.cpus);
  }
  std::string memory_text() const {
    return fmt::format("{}/{}/{}", to_string(load.used), to_string(load.reserved.memory),
                       to_string(all.memory));
  }
  std::string gpus_text() const { return fmt::format("{}/{}", load.reserved.gpus, all.gpus); }
};

std::vector<NodeUsageRow> node_rows(const std::vector<JobNode>& nodes, std::size_t max_rows) {
  const std::size_t single = nodes.size() <= max_rows ? nodes.size() : max_rows - 1;
  std::vector<NodeUsageRow> rows;
  NodeUsageRow rest{.name = fmt::format("{} {}", nodes.size() - single, single == 0 ? "nodes" : "more")};
  for (const auto& node : nodes) {
    if (rows.size() < single) {
      rows.emplace_back(NodeUsageRow{.name = node.info.name, .left = node.left}).add(node);
    } else if (!node.left) {
      rest.add(node);
    }
  }
  if (single < nodes.size()) rows.push_back(rest);
  return rows;
}

void usage_bar(StyledLine& line, const Terminal& terminal, double used, double reserved, double all) {
  constexpr double kNoise = 0.01;
  if (used < kNoise * all) used = 0;
  add_bar(line, terminal, kUsageCells, all,
          {{used, Style::good, "━", "#"}, {reserved - used, Style::busy, "─", "-"}});
}

std::string repeated(std::string_view piece, std::size_t count) {
  std::string text;
  for (; count > 0; --count) text += piece;
  return text;
}

}  // namespace

void add_node_table(StyledLines& lines, const std::vector<JobNode>& nodes, std::size_t max_rows,
                    const Terminal& terminal) {
  constexpr std::size_t kWidestName = 16;
  constexpr std::size_t kNarrowestName = 9;
  constexpr std::string_view kCpusTitle = "CPUs used/reserved/all";
  constexpr std::string_view kMemoryTitle = "memory used/reserved/all";
  const auto rows = node_rows(nodes, max_rows);
  if (rows.empty()) return;
  std::size_t name_width = 0;
  std::size_t cpus_width = kCpusTitle.size();
  std::size_t memory_width = kMemoryTitle.size();
  std::size_t gpus_width = 0;
  for (const auto& row : rows) {
    name_width = std::max(name_width, std::min(StyledLine(row.name).width(), kWidestName));
    cpus_width = std::max(cpus_width, kUsageCells + 1 + row.cpus_text().size());
    memory_width = std::max(memory_width, kUsageCells + 1 + row.memory_text().size());
    if (row.all.gpus > 0) gpus_width = std::max({gpus_width, row.gpus_text().size(), sizeof "GPUs" - 1});
  }
  // On a narrow terminal the names are cut, not the numbers.
  const std::size_t rest = 8 + cpus_width + memory_width + gpus_width;
  name_width = std::min(name_width, std::max(terminal.columns, rest + kNarrowestName) - rest);
  const std::size_t cpus_at = name_width + 4;
  const std::size_t memory_at = cpus_at + cpus_width + 2;
  const std::size_t gpus_at = memory_at + memory_width + 2;
  lines.emplace_back();
  lines.push_back(StyledLine().pad_to(cpus_at).add(kCpusTitle, Style::faint));
  lines.back().pad_to(memory_at).add(kMemoryTitle, Style::faint);
  if (gpus_width > 0) lines.back().pad_to(gpus_at).add("GPUs", Style::faint);
  for (const auto& row : rows) {
    StyledLine& line = lines.emplace_back("  " + row.name).clip(cpus_at - 2).pad_to(cpus_at);
    if (row.left) {
      line.add("out of use: " + *row.left, Style::warning);
      continue;
    }
    usage_bar(line, terminal, row.load.busy_cpus, row.load.reserved.cpus, row.all.cpus);
    line.add(" " + row.cpus_text()).pad_to(memory_at);
    const Bytes all = std::max(row.all.memory, Bytes{1});
    usage_bar(line, terminal, row.load.used / all, row.load.reserved.memory / all, 1);
    line.add(" " + row.memory_text());
    if (row.all.gpus > 0) line.pad_to(gpus_at).add(row.gpus_text());
  }
}

void add_bar(StyledLine& line, const Terminal& terminal, std::size_t cells, double whole,
             std::vector<BarSegment> segments) {
  for (auto& segment : segments) {
    segment.amount = std::clamp(segment.amount, 0.0, whole);
    whole -= segment.amount;
  }
  segments.push_back({whole, Style::faint, "·", "."});
  std::erase_if(segments, [](const BarSegment& segment) { return segment.amount <= 0; });
  double left = 0;
  for (const auto& segment : segments) left += segment.amount;
  if (segments.empty()) line.add(repeated(terminal.unicode ? "·" : ".", cells), Style::faint);
  for (std::size_t i = 0; i < segments.size(); ++i) {
    const auto fair =
        static_cast<std::size_t>(std::lround(segments[i].amount / left * static_cast<double>(cells)));
    const std::size_t taken = std::clamp<std::size_t>(fair, 1, cells - (segments.size() - 1 - i));
    line.add(repeated(terminal.unicode ? segments[i].unicode : segments[i].ascii, taken), segments[i].style);
    cells -= taken;
    left -= segments[i].amount;
  }
}

}  // namespace packrun::view
