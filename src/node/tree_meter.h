#pragma once

#include <optional>
#include <string>
#include <vector>

#include "node/procfs.h"
#include "node/protocol.h"

namespace packrun::node {

/// How a job's enforcer counts memory.
enum class Counting : std::uint8_t {
  once,       ///< As a cgroup does: each page once, and no file pages that it can take back.
  summed_rss  ///< As Slurm's OverMemoryKill does.
};

/// Follows one process's size. An unchanged one costs a single read.
class ProcessMeter {
 public:
  explicit ProcessMeter(pid_t id);

  /// False once it has been reaped.
  bool refresh();
  /// With nothing taken off for sharing.
  Bytes size(Counting counting) const;
  /// The children of its other threads cost far more to list.
  std::vector<pid_t> children(bool of_all_threads);
  ProcessStat stat() { return read_stat(stat_).value_or(ProcessStat{}); }

  pid_t pid;
  Bytes anon, shmem, file;
  /// How much of `anon` it is taken to share with the process that forked it.
  std::optional<Bytes> inherited;
  bool forked = true;

 private:
  ProcFile statm_, status_, stat_, children_;
  std::string last_statm_;
  bool threaded_ = false;
};

struct TreeUse {
  Bytes used;
  Bytes shmem;           ///< The part of `used` that may be files in /dev/shm.
  Bytes uncounted_file;  ///< The most mapped file pages of one process that `used` leaves out.
  Bytes keeper;          ///< Not part of `used`.
};

/// Follows the memory of all descendants of a keeper.
///
/// Only the page tables tell what processes share, and they are too slow to read while guarding. So a
/// forked process is presumed to share what it had when first seen, all are presumed to map the same
/// shared memory, and the keeper's measurements correct that. Later growth is private, and counts at once.
class TreeMeter {
 public:
  TreeMeter(pid_t keeper, Counting counting) : keeper_(keeper), counting_(counting) {}

  TreeUse sample(bool of_all_threads);
  std::vector<pid_t> pids() const;
  /// Of the keeper and all that it has started, since the last call.
  Duration take_cpu_time();

  /// A measurement for the keeper to make, if one is worth its cost.
  std::optional<Measure> next_measure(Instant now, bool urgent);
  void correct(const Measured& measured, Instant now);

 private:
  void discover(bool of_all_threads);
  Bytes presume_overlap();

  /// How things stood when a measurement was asked for.
  struct Basis {
    Bytes presumed;
    std::int64_t faults = 0;
  };

  ProcessMeter keeper_;
  Counting counting_;
  std::vector<ProcessMeter> processes_;  // Oldest first.
  Duration cpu_time_{};
  Bytes presumed_;
  std::optional<Basis> asked_;
  Basis basis_;
  Bytes unshared_;  // The part of `basis_.presumed` that proved private.
  Instant measured_at_;
  Duration measure_cost_{};
};

}  // namespace packrun::node
