#pragma once

#include <optional>
#include <string>
#include <vector>

#include "packrun/base/units.h"

// Reads this process's cgroups, v1 or v2, and never writes them. `root` holds `proc` and `sys`.
namespace packrun::node {

struct MemoryCgroup {
  std::string folder;
  std::string name;  ///< As in /proc/self/cgroup.
  bool v2 = false;
  Bytes limit;
};

/// The cgroup, ours or an ancestor, with the least memory limit. Of equal limits the outermost wins, since it
/// covers the most processes.
std::optional<MemoryCgroup> find_memory_cgroup(const std::string& root);
/// The path of the file whose `oom_kill` line counts OOM kills in the smallest group that holds this process.
std::string find_oom_counter(const std::string& root);
/// The name of a cgroup, ours or an ancestor, of which the kernel kills all processes if it kills one.
std::optional<std::string> find_oom_group(const std::string& root);

/// The least `pids.max`.
std::optional<std::int64_t> find_pids_limit(const std::string& root);

/// The least CPU quota, rounded up to whole CPUs.
std::optional<int> find_cpu_quota(const std::string& root);
/// The CPUs that a process here may bind itself to.
std::vector<int> find_allowed_cpus(const std::string& root);

}  // namespace packrun::node
