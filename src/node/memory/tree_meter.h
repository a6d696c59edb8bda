#pragma once

#include <optional>
#include <string>
#include <vector>

#include "node/ipc/messages.h"
#include "node/os/procfs.h"

namespace packrun::node {

/// How the mechanism that enforces the job's memory limit counts memory.
enum class MemoryAccounting : std::uint8_t {
  once,       ///< As a cgroup does: each page once, and no reclaimable file pages.
  summed_rss  ///< As Slurm's OverMemoryKill does.
};

/// Follows one process's size. An unchanged one costs a single read.
class ProcessMeter {
 public:
  explicit ProcessMeter(pid_t id);

  /// Reads the sizes again. Returns false once the process has been reaped.
  bool refresh();
  /// The process's size, with no deduction for shared pages.
  Bytes size(MemoryAccounting accounting) const;
  /// Lists the children of the main thread or, at a far higher cost, of all threads.
  std::vector<pid_t> children(bool of_all_threads);
  ProcessStat stat() { return read_stat(stat_).value_or(ProcessStat{}); }
  std::string_view status() { return status_.read().value_or(""); }

  pid_t pid;
  Bytes anon, shmem, file;
  Bytes largest;                   ///< The highest RSS that was sampled.
  Bytes anon_before;               ///< `anon` at the last forget_exits().
  std::int64_t reaped_faults = 0;  ///< As last read.
  /// How much of `anon` it is taken to share with the process that forked it.
  std::optional<Bytes> inherited;
  bool forked = true;

 private:
  ProcFile statm_, status_, stat_, children_;
  std::string last_statm_;
  bool threaded_ = false;
};

/// One sample of the memory of a keeper's descendants.
struct TreeUse {
  Bytes used;
  Bytes shmem;           ///< The part of `used` that may be files in /dev/shm.
  Bytes all_shmem;       ///< The shared memory that it maps, also where that is not part of `used`.
  Bytes uncounted_file;  ///< The most mapped file pages of one process that `used` leaves out.
  Bytes keeper;          ///< The keeper's own size, which is not part of `used`.
};

/// What shows of a tree after an OOM kill. Sizes are those that the processes are known to have reached.
struct TreeExits {
  std::optional<Bytes> killed;  ///< The largest process that has had SIGKILL and is not yet reaped.
  bool kill_is_unnoticed =
      false;                  ///< It still holds its memory and files, so no other has acted on its death.
  std::optional<Bytes> gone;  ///< The largest that has gone in an unknown way. Zero if it was never sampled.
  Bytes survivor;             ///< The largest that the kernel could have chosen, and did not.
};

/// Follows the memory of all descendants of a keeper.
///
/// Only the page tables tell what processes share, and they are too slow to read while guarding. So a
/// forked process is presumed to share what it had when first seen, all are presumed to map the same
/// shared memory, and the keeper's measurements correct that. Later growth is private, and counts at once.
class TreeMeter {
 public:
  TreeMeter(pid_t keeper, MemoryAccounting accounting) : keeper_(keeper), accounting_(accounting) {}

  TreeUse sample(bool of_all_threads);
  std::vector<pid_t> pids() const;
  /// The exits since the last forget_exits(). Call it right after a sample.
  TreeExits exits();
  /// Call when the kernel is known to have killed nothing up to the latest sample.
  void forget_exits();
  /// The CPU time of the keeper and all that it has started, since the last call.
  Duration take_cpu_time();

  /// A measurement for the keeper to make, if one is worth its cost.
  std::optional<MeasureOverlap> next_measure(Instant now, bool urgent);
  void correct(const OverlapResult& measured, Instant now);

 private:
  void discover(bool of_all_threads);
  /// Reads a process's stat, and notes if it has reaped a child.
  ProcessStat follow_stat(ProcessMeter& process);
  void note_gone(Bytes size) { gone_ = std::max(size, gone_.value_or(size)); }
  Bytes presume_overlap();

  /// The presumed overlap and the page faults at the time that a measurement was asked for.
  struct MeasurementBasis {
    Bytes presumed;
    std::int64_t faults = 0;
  };

  ProcessMeter keeper_;
  MemoryAccounting accounting_;
  std::vector<ProcessMeter> processes_;  // Oldest first.
  std::vector<pid_t> hidden_;
  std::optional<Bytes> gone_;
  Duration cpu_time_{};
  Bytes presumed_;
  std::optional<MeasurementBasis> asked_;
  MeasurementBasis basis_;
  Bytes unshared_;  // The part of `basis_.presumed` that proved private.
  Instant measured_at_;
  Duration measure_cost_{};
};

}  // namespace packrun::node
