#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "packrun/schedule/backlog.h"
#include "packrun/state/disk.h"
#include "packrun/state/records.h"
#include "packrun/state/survey.h"

namespace packrun {

/// Work that may be slow. Errands of one kind are run in order, and no kind holds up another.
enum class Errand : std::uint8_t { journal, files, queries };

/// All that a Coordinator knows of the world besides its Disk, so that a simulator can stand in for it.
class Surroundings {
 public:
  virtual ~Surroundings() = default;

  virtual Instant now() = 0;
  virtual WallTime wall() = 0;
  virtual void send(NodeId node, Order order) = 0;
  /// The node is given up for dead.
  virtual void abandon(NodeId node) = 0;
  /// Runs `work` off the loop, and later, between two calls to the coordinator, `then` on it. Neither
  /// throws. Those still queued when the run is over may be dropped.
  virtual void defer(Errand kind, std::function<void()> work, std::function<void()> then) = 0;
  /// Whether this owner's run is provably over. Called within an errand.
  virtual bool is_gone(const Owner& owner) = 0;
};

struct RunSettings {
  RunId run{};
  Owner owner;
  std::string version;
  std::vector<NodeInfo> nodes;
  Selection selection;
  Variables overrides;
  std::string shape;
  std::string submission;
  std::vector<bool> steps;                        ///< As in SchedulerSettings.
  std::vector<std::vector<Resources>> elsewhere;  ///< Likewise.
  std::string scratch_dir;
  Duration lease = std::chrono::seconds{60};
  std::optional<Duration> time_limit;
  std::optional<Duration> time_left;
  std::optional<Duration> kill_wait;  ///< Between the scheduler's SIGTERM and its SIGKILL.
};

/// Tasks across all jobs.
struct Tally {
  std::int64_t done = 0;
  std::int64_t failed = 0;
  std::int64_t blocked = 0;
  std::int64_t running = 0;  ///< In this job.
  std::int64_t total = 0;
  std::optional<Duration> eta;

  std::int64_t remaining() const { return total - done - failed - blocked; }
};

struct Conclusion {
  ExitStatus status = ExitStatus::ok;
  std::string reason;  ///< Why it stopped early.
  bool left_to_others = false;
  std::int64_t attempts = 0;  ///< In this run.
};

/// One run from start to end: enters the state folder, resumes, drives the scheduler, keeps the journal
/// and the leases, and shares the work with other jobs. It does not write checkpoint.h5.
class Coordinator {
 public:
  /// Sends each node its Prepare.
  Coordinator(const Workflow& workflow, Disk& disk, Surroundings& surroundings, RunSettings settings);
  ~Coordinator();

  void handle(NodeId node, Report&& report);
  /// Call after each batch of reports or errands. Returns the longest wait before the next call. Throws
  /// UserError, before any task has started, if the run may not go ahead.
  Duration advance();
  /// Set once the run is over and its journal is closed. The caller then sends each node Finish.
  const std::optional<Conclusion>& conclusion() const;

  /// The job's limit was changed.
  void set_time_left(Duration left);
  /// Start nothing more, and leave when the running tasks have ended.
  void drain();

  /// Whether it has entered the state folder and knows what there is to do. The rest need that.
  bool is_open() const;
  Tally tally();
  Backlog backlog();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace packrun
