#include "packrun/view/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "packrun/base/json_writer.h"
#include "packrun/base/text.h"

namespace packrun::view {
namespace {

using NodeCells = std::vector<std::string>;

StyledLines in_columns(const std::vector<NodeCells>& rows) {
  StyledLines lines(rows.size());
  std::size_t start = 0;
  for (std::size_t column = 0; column < rows.front().size(); ++column) {
    std::size_t end = start;
    for (std::size_t row = 0; row < rows.size(); ++row) {
      lines[row].pad_to(start).add(rows[row][column], row == 0 ? Style::bold : Style::plain);
      end = std::max(end, lines[row].width());
    }
    start = end + 2;
  }
  return lines;
}

/// How the node's CPUs, memory and GPUs were detected: one source if all three have the same.
std::string sources_of(const protocol::NodeInfo& info) {
  if (info.cpus_source == info.memory_source && info.memory_source == info.gpus_source)
    return info.cpus_source;
  return fmt::format("CPUs: {}; memory: {}; GPUs: {}", info.cpus_source, info.memory_source,
                     info.gpus_source);
}

StyledLines device_lines(const std::vector<JobNode>& nodes) {
  std::vector<NodeCells> rows{{"NODE", "GPU", "MODEL", "MEMORY"}};
  for (const JobNode& node : nodes) {
    for (const protocol::Device& device : node.info.devices) {
      rows.push_back({node.info.name, device.id, device.name.empty() ? "-" : device.name,
                      device.memory == Bytes{} ? "-" : to_string(device.memory)});
    }
  }
  return rows.size() > 1 ? in_columns(rows) : StyledLines{};
}

}  // namespace

StyledLines node_lines(const std::vector<JobNode>& nodes) {
  const bool jobs = std::ranges::any_of(nodes, [](const JobNode& n) { return !n.job.empty(); });
  const bool loads = std::ranges::any_of(nodes, [](const JobNode& n) { return n.load.has_value(); });
  std::vector<NodeCells> rows;
  const auto add_row = [&](NodeCells cells, std::string job, const NodeCells& load, std::string sources) {
    if (jobs) cells.insert(cells.begin() + 1, std::move(job));
    if (loads) cells.insert(cells.end(), load.begin(), load.end());
    cells.push_back(std::move(sources));
    rows.push_back(std::move(cells));
  };
  add_row({"NODE", "CPUS", "MEMORY", "FOR TASKS", "GPUS"}, "JOB", {"RESERVED", "USED"}, "FROM");
  Resources total;
  for (const auto& [job, info, load, left] : nodes) {
    add_row({info.name, std::to_string(info.cpus), to_string(info.memory_limit), to_string(info.memory),
             std::to_string(info.devices.size())},
            job.empty() ? "-" : job,
            load ? NodeCells{to_string(load->reserved), to_string(load->used)} : NodeCells{"-", "-"},
            sources_of(info));
    total += info.resources();
  }
  StyledLines lines = in_columns(rows);
  if (nodes.size() > 1) {
    lines.emplace_back(
        fmt::format("{} with {} for tasks", count_of(std::ssize(nodes), "node"), to_string(total)));
  }
  if (const StyledLines devices = device_lines(nodes); !devices.empty()) {
    lines.emplace_back();
    lines.insert(lines.end(), devices.begin(), devices.end());
  }
  return lines;
}

std::string nodes_json(const std::vector<JobNode>& nodes) {
  JsonWriter json;
  json.begin_array();
  for (const auto& [job, info, load, left] : nodes) {
    json.begin_object().field("node", info.name).field("job", unless_empty(job)).field("cpus", info.cpus);
    json.field("memory", info.memory_limit).field("task_memory", info.memory);
    json.field("gpus", info.devices.size());
    json.key("sources").begin_object().field("cpus", info.cpus_source).field("memory", info.memory_source);
    json.field("gpus", info.gpus_source).end_object();
    json.objects("devices", info.devices, [&](const protocol::Device& device) {
      json.field("id", device.id)
          .field("name", unless_empty(device.name))
          .field("uuid", unless_empty(device.uuid));
      json.field("memory", device.memory == Bytes{} ? std::nullopt : std::optional(device.memory));
    });
    if (load) {
      json.key("reserved").begin_object().field("cpus", load->reserved.cpus);
      json.field("memory", load->reserved.memory).field("gpus", load->reserved.gpus).end_object();
      json.field("used_memory", load->used).field("busy_cpus", load->busy_cpus);
    }
    json.end_object();
  }
  return json.end_array().take() + '\n';
}

}  // namespace packrun::view
