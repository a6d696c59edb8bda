#include "packrun/node/capacity.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "node/hardware/cgroup.h"
#include "node/hardware/cpu_allocator.h"
#include "node/hardware/nvml.h"
#include "node/os/procfs.h"
#include "packrun/base/files.h"
#include "packrun/base/ranges.h"
#include "packrun/base/text.h"

namespace packrun::node {
namespace {

std::vector<int> affinity_of(pid_t pid) {
  return parse_cpu_list(field(ProcFile(pid, "status").read().value_or(""), "Cpus_allowed_list:"));
}

/// The affinity mask of the launcher. mpirun binds a rank to a core unasked, so the rank's own mask is
/// narrower than what the user or the site allows.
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

  // Tasks are pinned only if the mask is exactly the grant, or another job might choose the same CPUs.
  const bool ours = granted == info.cpus && info.cpus == std::ssize(capacity.cpu_ids);
  if (ours && info.cpus > 1) capacity.cpu_locations = locate_cpus(capacity.cpu_ids);
}

void detect_memory(const CapacityQuery& query, protocol::NodeInfo& info) {
  const auto use = [&](Bytes limit, std::string source) {
    info.memory_limit = limit;
    info.memory_source = std::move(source);
  };
  use(size_field(read_or_empty(query.root, "proc/meminfo"), "MemTotal:"), "RAM");
  if (const auto cgroup = find_memory_cgroup(query.root); cgroup && cgroup->limit < info.memory_limit) {
    use(cgroup->limit, fmt::format("cgroup {}", cgroup->name));
  }
  // A grant of zero is the whole node.
  const Bytes granted = query.grant ? query.grant->memory.value_or(Bytes{}) : Bytes{};
  if (query.grant && granted > Bytes{} && granted <= info.memory_limit) use(granted, query.grant->source);
  if (query.stated.memory) use(*query.stated.memory, "--node-memory");
  info.memory = info.memory_limit - protocol::memory_reserve(info.memory_limit);
}

using DeviceIds = std::vector<std::string>;

struct DeviceList {
  DeviceIds ids;
  std::string source;
};

void add_new(DeviceIds& ids, std::string_view id) {
  if (!contains(ids, id)) ids.emplace_back(id);
}

/// Cuts the list to `count`, or fills it up with indices.
DeviceIds exactly(DeviceIds ids, int count) {
  const auto size = static_cast<std::size_t>(std::max(count, 0));
  for (std::size_t index = ids.size(); ids.size() < size; ++index) add_new(ids, std::to_string(index));
  ids.resize(size);
  return ids;
}

/// The union of the ranks' CUDA_VISIBLE_DEVICES, or nothing if no rank has that variable.
std::optional<DeviceIds> visible_ids(const std::vector<RankView>& ranks) {
  std::optional<DeviceIds> ids;
  for (const RankView& rank : ranks) {
    if (!rank.visible_devices) continue;
    if (!ids) ids.emplace();
    for (const auto entry : split(*rank.visible_devices, ',')) {
      const std::string_view id = trim(entry);
      // CUDA reads no further than an entry that names no device. NoDevFiles is Slurm's.
      if (id.empty() || id.starts_with('-') || id == "NoDevFiles") break;
      add_new(*ids, id);
    }
  }
  return ids;
}

/// The devices that the environment or the grant names, or nothing if only the driver can tell.
std::optional<DeviceList> given_ids(const CapacityQuery& query) {
  const auto visible = visible_ids(query.ranks);
  if (!query.grant)
    return visible ? std::optional(DeviceList{*visible, "CUDA_VISIBLE_DEVICES"}) : std::nullopt;
  const Grant& grant = *query.grant;
  const DeviceIds granted = grant.gpu_ids.empty() ? exactly({}, grant.gpus.value_or(0)) : grant.gpu_ids;
  // MPICH's mpiexec copies the first node's variables to all the others.
  const bool copied = query.environment.contains("MPI_LOCALRANKID") && grant.gpus && visible &&
                      visible->size() != granted.size();
  if (visible && !copied) return DeviceList{*visible, "CUDA_VISIBLE_DEVICES"};
  return DeviceList{granted, grant.source};
}

/// The ids of whole devices, or of their MIG slices. CUDA and NVML agree on a UUID, and may not on an index.
DeviceIds usable_ids(const std::vector<Gpu>& gpus) {
  DeviceIds ids;
  for (std::size_t index = 0; index < gpus.size(); ++index) {
    const Gpu& gpu = gpus[index];
    const std::size_t before = ids.size();
    for (const Gpu& slice : gpu.slices) {
      if (!slice.uuid.empty()) ids.push_back(slice.uuid);
    }
    if (ids.size() == before) ids.push_back(gpu.uuid.empty() ? std::to_string(index) : gpu.uuid);
  }
  return ids;
}

const Gpu* find_gpu(const std::vector<Gpu>& gpus, const std::string& id) {
  if (const auto index = parse_integer(id)) {
    if (*index >= std::ssize(gpus)) return nullptr;
    // CUDA takes the index of a sliced device for its first slice.
    const Gpu& gpu = gpus[static_cast<std::size_t>(*index)];
    return gpu.slices.empty() ? &gpu : &gpu.slices.front();
  }
  // CUDA accepts the start of a UUID.
  for (const Gpu& gpu : gpus) {
    if (gpu.uuid.starts_with(id)) return &gpu;
    for (const Gpu& slice : gpu.slices) {
      if (slice.uuid.starts_with(id)) return &slice;
    }
  }
  return nullptr;
}

void detect_devices(const CapacityQuery& query, Capacity& capacity) {
  const auto given = given_ids(query);
  const bool none = query.stated.gpus ? *query.stated.gpus == 0 : given && given->ids.empty();
  const auto nvml = none ? nullptr : Nvml::load(query.nvml);
  const auto gpus = nvml ? nvml->gpus() : std::vector<Gpu>{};

  DeviceList found = given ? *given : DeviceList{usable_ids(gpus), nvml ? "NVML" : "no driver"};
  if (query.stated.gpus) found = {exactly(found.ids, *query.stated.gpus), "--node-gpus"};

  capacity.info.gpus_source = found.source;
  if (!found.ids.empty()) capacity.nvml = nvml;
  for (const std::string& id : found.ids) {
    const Gpu* known = find_gpu(gpus, id);
    const Gpu gpu = known != nullptr ? *known : Gpu{};
    capacity.info.devices.push_back({.id = id, .name = gpu.name, .uuid = gpu.uuid, .memory = gpu.memory});
    const std::string near = fmt::format("sys/bus/pci/devices/{}/local_cpulist", gpu.bus);
    capacity.cpus_near_device.push_back(parse_cpu_list(read_or_empty(query.root, near)));
  }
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
  capacity.fatal_oom_setting = query.grant ? query.grant->fatal_oom_setting : "";
  if (const auto group = find_oom_group(query.root); group && capacity.fatal_oom_setting.empty())
    capacity.fatal_oom_setting = "memory.oom.group of the cgroup " + *group;
  capacity.after_oom_kill = query.grant ? query.grant->after_oom_kill : "";
  capacity.oom_counter = find_oom_counter(query.root);
  detect_cpus(query, capacity);
  detect_memory(query, capacity.info);
  detect_devices(query, capacity);
  return capacity;
}

}  // namespace packrun::node
