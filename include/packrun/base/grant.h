#pragma once

#include <optional>
#include <string>
#include <vector>

#include "packrun/base/units.h"

namespace packrun {

/// What the scheduler gave this job on one node, as far as it says.
struct Grant {
  std::string node;
  std::optional<int> cpus;
  std::optional<Bytes> memory;
  std::optional<int> gpus;
  std::vector<std::string> gpu_ids;  ///< For where CUDA_VISIBLE_DEVICES is unset or shows only some.
  /// The scheduler kills by summed RSS, so shared pages count once for each process.
  bool sums_rss = false;
  std::string source;  ///< `scontrol`, `SLURM_MEM_PER_CPU`, `qstat`.

  PACKRUN_FIELDS(node, cpus, memory, gpus, gpu_ids, sums_rss, source)
};

}  // namespace packrun
