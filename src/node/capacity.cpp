#include "packrun/node/capacity.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "node/cgroup.h"
#include "node/devices.h"
#include "node/placement.h"
#include "node/procfs.h"
#include "packrun/base/files.h"
#include "packrun/node/guard.h"

namespace packrun::node {
namespace {

std::vector<int> affinity_of(pid_t pid) {
  return parse_cpu_list(field(ProcFile(pid, "status").read().value_or(""), "Cpus_allowed_list:"));
}

/// mpirun binds a rank to a core unasked. What the user or the site allows is the mask that mpirun has.
std::vector<int> unbound_affinity(const Environment& environment) {
  pid_t pid = getpid();
  for (const char* mark : {"OMPI_COMM_WORLD_RANK", "MPI_LOCALRANKID"}) {
    if (!environment.contains(mark)) continue;
    for (pid = getppid(); variable_of(pid, mark);) pid = read_stat(pid).value_or(ProcessStat{}).parent;
  }
  const auto cpus = affinity_of(pid);
  return cpus.empty() ? affinity_of(getpid()) : cpus;
}

void detect_cpus(const CapacityQuery& query, Capacity& capacity) {
  std::set<int> mask;
  for (const RankView& rank : query.ranks) mask.insert(rank.cpus.begin(), rank.cpus.end());
  capacity.cpu_ids.assign(mask.begin(), mask.end());
  const auto granted = query.grant ? query.grant->cpus : std::nullopt;
  // The launcher bound the ranks to a part of what the job has.
  if (mask.empty() || std::ssize(mask) < granted.value_or(0)) {
    auto allowed = find_allowed_cpus(query.root);
    if (allowed.size() > mask.size()) capacity.cpu_ids = std::move(allowed);
  }

  protocol::NodeInfo& info = capacity.info;
  const auto use = [&](int cpus, std::string source) {
    info.cpus = cpus;
    info.cpus_source = std::move(source);
  };
  use(std::max(1, static_cast<int>(capacity.cpu_ids.size())), "affinity mask");
  if (const auto quota = find_cpu_quota(query.root); quota && *quota < info.cpus) use(*quota, "cgroup quota");
  if (query.grant && granted) use(*granted, query.grant->source);
  if (query.stated.cpus) use(*query.stated.cpus, "--node-cpus");

  // With a wider mask, the CPUs that we chose might be those that a neighbour chose.
  const bool ours = granted == info.cpus && info.cpus == std::ssize(capacity.cpu_ids);
  if (ours && info.cpus > 1) capacity.places = locate_cpus(capacity.cpu_ids);
}

void detect_memory(const CapacityQuery& query, protocol::NodeInfo& info) {
  const auto use = [&](Bytes limit, std::string source) {
    info.memory_limit = limit;
    info.memory_source = std::move(source);
  };
  use(size_field(read_file(resolve_path(query.root, "proc/meminfo")).value_or(""), "MemTotal:"), "RAM");
  if (const auto cgroup = find_memory_cgroup(query.root); cgroup && cgroup->limit < info.memory_limit) {
    use(cgroup->limit, fmt::format("cgroup {}", cgroup->name));
  }
  // A grant of zero is the whole node.
  const Bytes granted = query.grant ? query.grant->memory.value_or(Bytes{}) : Bytes{};
  if (query.grant && granted > Bytes{} && granted <= info.memory_limit) use(granted, query.grant->source);
  if (query.stated.memory) use(*query.stated.memory, "--node-memory");
  info.memory = info.memory_limit - protocol::memory_reserve(info.memory_limit);
}

}  // namespace

RankView own_rank_view(const Environment& environment) {
  return {.host = host_name(),
          .cpus = unbound_affinity(environment),
          .visible_devices = lookup(environment, "CUDA_VISIBLE_DEVICES")};
}

Capacity detect_capacity(const CapacityQuery& query) {
  Capacity capacity{
      .sums_rss = query.grant && query.grant->sums_rss,
      .limit_is_the_jobs = query.grant && !query.stated.memory && !query.environment.contains("PACKRUN_TASK"),
      .root = query.root};
  capacity.info.name = query.ranks.empty() ? host_name() : query.ranks.front().host;
  if (query.grant && !query.grant->node.empty()) capacity.info.name = query.grant->node;
  detect_cpus(query, capacity);
  detect_memory(query, capacity.info);
  detect_devices(query, capacity);
  return capacity;
}

}  // namespace packrun::node
