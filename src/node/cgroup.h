#pragma once

#include <optional>
#include <string>
#include <vector>

#include "packrun/base/units.h"

// This process's cgroups, v1 or v2. They are only ever read. `root` is where `proc` and `sys` are.
namespace packrun::node {

struct MemoryCgroup {
  std::string folder;
  std::string name;  ///< As in /proc/self/cgroup.
  bool v2 = false;
  Bytes limit;
};

/// The cgroup, ours or an ancestor, with the least memory limit. Of equals the outermost, since it
/// counts the most.
std::optional<MemoryCgroup> find_memory_cgroup(const std::string& root);
/// A file with an `oom_kill` line that counts kills as close to this process as the kernel tells.
std::string find_oom_counter(const std::string& root);
/// The least CPU quota, rounded up to whole CPUs.
std::optional<int> find_cpu_quota(const std::string& root);
/// The CPUs that a process here may bind itself to.
std::vector<int> find_allowed_cpus(const std::string& root);

}  // namespace packrun::node
