#pragma once

#include <optional>
#include <vector>

#include "node/cgroup.h"
#include "node/tree_meter.h"
#include "packrun/node/capacity.h"

namespace packrun::node {

/// What the keepers' trees hold together.
struct Totals {
  Bytes tasks;
  Bytes helpers;  ///< Keepers, and servers that `setup` started.
  Bytes shmem;
};

/// The memory on a node that belongs to no task, and the kernel's own view of it all.
class Surroundings {
 public:
  struct View {
    Bytes other;  ///< As in guard::Picture.
    Bytes free;   ///< Under the tightest of the node's limit, its cgroup's and its RAM.
  };

  Surroundings(const Capacity& capacity, const Environment& environment, pid_t source);

  View look(const Totals& totals);
  /// The shared memory of the whole machine.
  std::optional<Bytes> all_shmem();
  /// When the kernel's count of OOM kills was last seen to rise. Looks again.
  std::optional<Instant> last_oom_kill(Instant now);

 private:
  /// What the kernel cannot take back.
  Bytes cgroup_use();
  /// This user's files in /dev/shm that are newer than the run.
  Bytes shm_files();

  Bytes limit_;
  Counting counting_;
  std::vector<ProcessMeter> own_processes_;
  std::optional<MemoryCgroup> cgroup_;
  bool cgroup_is_ours_ = false;
  bool crowded_ = false;
  ProcFile cgroup_usage_, cgroup_stat_, meminfo_, oom_counter_;
  std::int64_t oom_kills_ = 0;
  std::optional<Instant> last_oom_kill_;
  std::string shm_folder_;
  WallTime started_ = wall_now();
  Bytes shm_used_, shm_files_;
  Instant next_shm_listing_;
};

}  // namespace packrun::node
