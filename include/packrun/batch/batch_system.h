#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "packrun/base/environment.h"
#include "packrun/batch/allocation.h"
#include "packrun/batch/job_script.h"
#include "packrun/batch/launch.h"

namespace packrun::batch {

enum class QueueState : std::uint8_t {
  queued,
  running,
  leaving,  ///< Ended or cancelled, but its processes may still be there.
  gone,
  unknown,  ///< The scheduler did not answer.
};

/// What ended a job. Only cancellation and preemption matter to its chain.
enum class JobEnd : std::uint8_t { other, cancelled, preempted };

/// A job that the scheduler still has. An array is one job.
struct QueueEntry {
  std::string id;
  QueueState state = QueueState::queued;
  std::string reason;   ///< Why it is queued, in the scheduler's words.
  std::string command;  ///< Holds the path of the script that was submitted.
  bool held = false;    ///< PBS holds it because of a dependency.
};

struct SubmitRequest {
  std::string script;                  ///< An absolute path.
  std::string folder;                  ///< Where to submit from.
  std::vector<std::string> options;    ///< For sbatch or qsub.
  std::vector<std::string> arguments;  ///< For the script.
  std::string after;                   ///< It starts once this job has ended, in whatever way.
  /// PBS is to delete it, with those that wait for it, if that job exits 0. A job that may not submit may
  /// not delete either.
  bool drop_on_success = false;
};

struct SubmitAnswer {
  std::string id;       ///< Empty if the command failed, which does not prove that nothing was queued.
  std::string message;  ///< The scheduler's own words.
};

/// What it takes to submit a running job once more.
struct ResubmitRequest {
  std::string text;       ///< Its script.
  SubmitRequest request;  ///< Without `script` and `after`.
};

/// One batch system, reached through its commands. Every call has a timeout, and none throws.
class BatchSystem {
 public:
  virtual ~BatchSystem() = default;

  /// The job that the environment belongs to.
  virtual Allocation allocation() const = 0;
  virtual std::optional<Duration> time_left(const std::string& job) const = 0;
  /// What has become of that start of the job.
  virtual Liveness liveness_of(const JobIdentity& job) const = 0;
  /// JobEnd::other unless the scheduler says that a person cancelled it, or that it was preempted.
  virtual JobEnd end_of(const std::string& job) const = 0;
  virtual std::optional<ResubmitRequest> resubmission(const std::string& job) const = 0;

  virtual std::unique_ptr<ScriptDialect> dialect() const = 0;
  /// Fills in the tools that belong to this batch system.
  virtual void find_launch_tools(LaunchTools& tools) const = 0;
  virtual std::vector<LaunchLine> launch_lines(const Allocation& allocation, const LaunchTools& tools,
                                               const LaunchOptions& options) const = 0;

  /// At least the jobs with these ids, or with no ids all of the user's. Nothing if there is no answer.
  virtual std::optional<std::vector<QueueEntry>> list(const std::vector<std::string>& ids) const = 0;
  virtual SubmitAnswer submit(const SubmitRequest& request) const = 0;
  /// In the order given. Returns the scheduler's complaint, if any. A job that is gone causes none.
  virtual std::string cancel(const std::vector<std::string>& ids) const = 0;
};

/// `name` is `slurm`, `pbs` or `torque`; any other gives a null pointer.
std::unique_ptr<BatchSystem> batch_system(const std::string& name, const Environment& environment);

/// Whether two ids name one job. PBS writes its server's name after the number, in full or not.
bool same_job(std::string_view a, std::string_view b);

/// The job that an environment belongs to, without asking anybody.
struct EnclosingJob {
  std::string scheduler;
  std::string id;  ///< As it was submitted: for an element of an array, the array's.
  bool in_array = false;
  std::string query_id;  ///< What to pass to BatchSystem::resubmission().
};
std::optional<EnclosingJob> enclosing_job(const Environment& environment);

/// The scheduler of the enclosing job, else the one whose commands are on the PATH.
std::optional<std::string> installed_scheduler(const Environment& environment);

/// Without what the enclosing job and its launcher set, which would leak into a job submitted from it.
Environment outside_the_job(Environment environment);

}  // namespace packrun::batch
