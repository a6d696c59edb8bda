#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "packrun/base/environment.h"
#include "packrun/base/grant.h"
#include "packrun/protocol/messages.h"

namespace packrun::node {

class Nvml;

/// `--node-cpus`, `--node-memory` and `--node-gpus`: stated in place of what is detected.
struct StatedCapacity {
  std::optional<int> cpus;
  std::optional<Bytes> memory;
  std::optional<int> gpus;

  PACKRUN_FIELDS(cpus, memory, gpus)
};

/// What one rank sees of its node. A launcher may give each of a node's ranks a part.
struct RankView {
  std::string host;
  std::vector<int> cpus;  ///< Its affinity mask, before any binding by mpirun.
  std::optional<std::string> visible_devices;

  PACKRUN_FIELDS(host, cpus, visible_devices)
};

RankView own_rank_view(const Environment& environment);

struct CapacityQuery {
  std::optional<Grant> grant;  ///< Nothing outside a job.
  StatedCapacity stated;
  std::vector<RankView> ranks;  ///< All of this node's, the working one first.
  std::string root = "/";       ///< Where `proc` and `sys` are; tests point it at a tree of their own.
  std::string nvml = "libnvidia-ml.so.1";
  Environment environment = current_environment();
};

struct CpuLocation {
  int id = 0;
  int core = 0;
  int numa = 0;
};

struct Capacity {
  protocol::NodeInfo info;
  std::vector<int> cpu_ids;  ///< Where tasks may run.
  bool sums_rss = false;
  /// The memory limit covers all the job's processes on this node, and not just packrun's.
  bool limit_is_the_jobs = false;
  std::string root = "/";
  /// For pinning tasks. Empty unless the job has `cpu_ids` to itself.
  std::vector<CpuLocation> places;
  std::vector<std::vector<int>> near_device;  ///< The CPUs near each device, where known.
  std::shared_ptr<Nvml> nvml;                 ///< Null without devices or a driver.
};

/// This node's true share: the least of the grant, the cgroup limits and the machine.
Capacity detect_capacity(const CapacityQuery& query);

}  // namespace packrun::node
