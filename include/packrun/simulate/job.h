#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "packrun/schedule/scheduler.h"
#include "packrun/simulate/stand_in_node.h"

namespace packrun::simulate {

/// What a workflow's tasks would do. The scheduler learns it only as a real one could.
class Script {
 public:
  virtual ~Script() = default;
  virtual Conduct conduct(NodeId node, const order::Start& start) = 0;
  virtual Bytes input(TaskId /*task*/) { return {}; }
  /// What the reading of a deferred set finds.
  virtual std::vector<Item> read(TaskId /*reading*/) { return {}; }
  /// An attempt is final. Its `began` counts from the start of the first job.
  virtual void settled(const Attempt& /*attempt*/) {}
};

/// Resources times seconds.
struct Work {
  double cpus = 0;
  double bytes = 0;
  double gpus = 0;  ///< A shared device counts by the part of its memory that is reserved.
};

/// What the jobs came to.
struct Outcome {
  Duration length{};  ///< Of all jobs together.
  int jobs = 1;
  std::int64_t done = 0;
  std::int64_t failed = 0;
  std::int64_t memory_stops = 0;
  std::int64_t interrupted = 0;
  Work reserved;
  Work used;
  /// For how long ready tasks waited, by the cause that held up the most work.
  std::map<Holdup::Cause, Duration> waits;
  std::vector<Actions::Unfit> refused;  ///< For each step, the first task that fitted no node or failed.
  std::vector<Holdup> left;             ///< Why ready tasks remain.
};

/// Runs the real scheduler on stand-in nodes until nothing more can be done. With a time limit, one job
/// follows another for as long as they make progress. Every task of `graph` must be introduced.
/// Steps that `settings` leave to other jobs count as done.
Outcome run_jobs(Graph& graph, Model& model, const SchedulerSettings& settings, Script& script,
                 std::optional<Duration> time_limit = std::nullopt);

}  // namespace packrun::simulate
