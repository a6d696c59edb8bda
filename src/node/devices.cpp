#include "node/devices.h"

#include <fmt/core.h>

#include <algorithm>

#include "node/nvml.h"
#include "node/procfs.h"
#include "packrun/base/files.h"
#include "packrun/base/text.h"

namespace packrun::node {
namespace {

using Ids = std::vector<std::string>;

struct Found {
  Ids ids;
  std::string source;
};

void add_new(Ids& ids, std::string_view id) {
  if (std::find(ids.begin(), ids.end(), id) == ids.end()) ids.emplace_back(id);
}

/// Cuts the list to `count`, or fills it up with indices.
Ids exactly(Ids ids, int count) {
  const auto size = static_cast<std::size_t>(std::max(count, 0));
  for (std::size_t index = ids.size(); ids.size() < size; ++index) add_new(ids, std::to_string(index));
  ids.resize(size);
  return ids;
}

/// Nothing if no rank has CUDA_VISIBLE_DEVICES.
std::optional<Ids> visible_ids(const std::vector<RankView>& ranks) {
  std::optional<Ids> ids;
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

/// Nothing if only the driver can tell.
std::optional<Found> given_ids(const CapacityQuery& query) {
  const auto visible = visible_ids(query.ranks);
  if (!query.grant) return visible ? std::optional(Found{*visible, "CUDA_VISIBLE_DEVICES"}) : std::nullopt;
  const Grant& grant = *query.grant;
  const Ids granted = grant.gpu_ids.empty() ? exactly({}, grant.gpus.value_or(0)) : grant.gpu_ids;
  // MPICH's mpiexec copies the first node's variables to all the others.
  const bool copied = query.environment.contains("MPI_LOCALRANKID") && grant.gpus && visible &&
                      visible->size() != granted.size();
  if (visible && !copied) return Found{*visible, "CUDA_VISIBLE_DEVICES"};
  return Found{granted, grant.source};
}

/// Whole devices, or their slices under MIG. A UUID means the same to CUDA and NVML; an index may not.
Ids usable_ids(const std::vector<Gpu>& gpus) {
  Ids ids;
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

}  // namespace

void detect_devices(const CapacityQuery& query, Capacity& capacity) {
  const auto given = given_ids(query);
  const bool none = query.stated.gpus ? *query.stated.gpus == 0 : given && given->ids.empty();
  const auto nvml = none ? nullptr : Nvml::load(query.nvml);
  const auto gpus = nvml ? nvml->gpus() : std::vector<Gpu>{};

  Found found = given ? *given : Found{usable_ids(gpus), nvml ? "NVML" : "no driver"};
  if (query.stated.gpus) found = {exactly(found.ids, *query.stated.gpus), "--node-gpus"};

  capacity.info.gpus_source = found.source;
  if (!found.ids.empty()) capacity.nvml = nvml;
  for (const std::string& id : found.ids) {
    const Gpu* known = find_gpu(gpus, id);
    const Gpu gpu = known != nullptr ? *known : Gpu{};
    capacity.info.devices.push_back({.id = id, .name = gpu.name, .uuid = gpu.uuid, .memory = gpu.memory});
    const std::string near = fmt::format("sys/bus/pci/devices/{}/local_cpulist", gpu.bus);
    capacity.near_device.push_back(parse_cpu_list(read_file(resolve_path(query.root, near)).value_or("")));
  }
}

}  // namespace packrun::node
