#include "node/hardware/cgroup.h"

#include <algorithm>
#include <string_view>

#include "node/os/procfs.h"
#include "packrun/base/files.h"
#include "packrun/base/ranges.h"
#include "packrun/base/text.h"

namespace packrun::node {
namespace {

struct CgroupLevel {
  std::string folder;
  std::string name;
  bool v2 = false;

  std::string read(std::string_view file) const { return read_or_empty(folder, file); }
  /// Reads a file that holds one number. Returns nothing for `max`.
  std::optional<std::int64_t> number(std::string_view file) const { return parse_integer(trim(read(file))); }
};

bool lists(std::string_view commas, std::string_view name) { return contains(split(commas, ','), name); }

/// The name of our cgroup for a controller. A v1 hierarchy that has the controller takes it from v2.
std::optional<CgroupLevel> membership(const std::string& root, std::string_view controller) {
  std::optional<CgroupLevel> found;
  const std::string text = read_or_empty(root, "proc/self/cgroup");
  for (const auto line : split(text, '\n')) {
    const auto parts = split(line, ':');
    if (parts.size() < 3) continue;
    const std::string name(line.substr(parts[0].size() + parts[1].size() + 2));
    if (lists(parts[1], controller)) return CgroupLevel{.name = name};
    if (parts[1].empty()) found = CgroupLevel{.name = name, .v2 = true};
  }
  return found;
}

/// Our cgroup and then its ancestors, as far up as they are mounted.
std::vector<CgroupLevel> levels(const std::string& root, std::string_view controller) {
  const auto own = membership(root, controller);
  if (!own) return {};
  const std::string mounts = read_or_empty(root, "proc/self/mountinfo");
  for (const auto line : split(mounts, '\n')) {
    const auto fields = words(line);
    if (fields.size() < 10) continue;
    const std::string_view type = fields[fields.size() - 3];
    if (own->v2 ? type != "cgroup2" : type != "cgroup" || !lists(fields.back(), controller)) continue;
    // A container mounts only its own part of the hierarchy.
    const std::string top(fields[3] == "/" ? "" : fields[3]);
    if (!(own->name + "/").starts_with(top + "/")) continue;
    const std::string mount_point = resolve_path(root, fields[4].substr(1));
    std::vector<CgroupLevel> found;
    for (std::string name = own->name;; name = parent_folder(name)) {
      found.push_back({mount_point + name.substr(top.size()), name, own->v2});
      if (name == top || name == "/") return found;
    }
  }
  return {};
}

}  // namespace

std::optional<MemoryCgroup> find_memory_cgroup(const std::string& root) {
  constexpr Bytes kUnlimited{std::int64_t{1} << 62};  // v1 writes "no limit" as a huge number.
  std::optional<MemoryCgroup> least;
  const auto consider = [&](const CgroupLevel& level, std::optional<std::int64_t> figure) {
    const Bytes limit = figure ? Bytes{*figure} : kUnlimited;
    if (limit >= kUnlimited || (least && limit > least->limit)) return;
    least = MemoryCgroup{level.folder, level.name, level.v2, limit};
  };
  const auto all = levels(root, "memory");
  for (const CgroupLevel& level : all) {
    consider(level, level.number(level.v2 ? "memory.max" : "memory.limit_in_bytes"));
    // Past memory.high, tasks are not killed but severely throttled.
    if (level.v2) consider(level, level.number("memory.high"));
  }
  // hierarchical_memory_limit covers the ancestors that are not mounted.
  if (!all.empty())
    consider(all.back(), number_field(all.back().read("memory.stat"), "hierarchical_memory_limit"));
  return least;
}

std::string find_oom_counter(const std::string& root) {
  for (const CgroupLevel& level : levels(root, "memory")) {
    const char* file = level.v2 ? "memory.events" : "memory.oom_control";
    if (number_field(level.read(file), "oom_kill")) return resolve_path(level.folder, file);
  }
  return resolve_path(root, "proc/vmstat");
}

std::optional<std::string> find_oom_group(const std::string& root) {
  for (const CgroupLevel& level : levels(root, "memory")) {
    if (level.number("memory.oom.group") == 1) return level.name;
  }
  return std::nullopt;
}

std::optional<std::int64_t> find_pids_limit(const std::string& root) {
  std::optional<std::int64_t> least;
  for (const CgroupLevel& level : levels(root, "pids")) {
    if (const auto most = level.number("pids.max")) least = std::min(*most, least.value_or(*most));
  }
  return least;
}

std::optional<int> find_cpu_quota(const std::string& root) {
  std::optional<int> least;
  for (const CgroupLevel& level : levels(root, "cpu")) {
    const std::string text = level.v2
                                 ? level.read("cpu.max")
                                 : level.read("cpu.cfs_quota_us") + " " + level.read("cpu.cfs_period_us");
    const auto figures = words(text);
    if (figures.size() != 2) continue;
    const std::int64_t quota = parse_integer(figures[0]).value_or(0);
    const std::int64_t period = parse_integer(figures[1]).value_or(0);
    if (quota <= 0 || period <= 0) continue;
    const auto cpus = static_cast<int>((quota + period - 1) / period);
    least = std::min(cpus, least.value_or(cpus));
  }
  return least;
}

std::vector<int> find_allowed_cpus(const std::string& root) {
  for (const CgroupLevel& level : levels(root, "cpuset")) {
    auto cpus = parse_cpu_list(level.read(level.v2 ? "cpuset.cpus.effective" : "cpuset.effective_cpus"));
    if (!cpus.empty()) return cpus;
  }
  return parse_cpu_list(read_or_empty(root, "sys/devices/system/cpu/online"));
}

}  // namespace packrun::node
