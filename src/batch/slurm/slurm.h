#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "batch/registry.h"
#include "packrun/batch/batch_system.h"

namespace packrun::batch::slurm {

// Slurm's implementation of BatchSystem, and what its files share.

RegistryRow registry_row();
std::unique_ptr<ScriptDialect> make_dialect();
/// The srun lines that suit the MPI library, and then its own mpiexec.
std::vector<LaunchLine> launch_lines(const Allocation& allocation, const LaunchTools& tools,
                                     const LaunchOptions& options, const Environment& environment);
/// Removes what sbatch exports about the job's own tasks, which would cut a rank down to one task's share.
/// mpiexec needs this too, since it may start its daemons with srun.
Environment without_task_shape(Environment environment);

// Reads what Slurm's commands print.

/// One job of `scontrol show job -d`.
struct ScontrolJob {
  Environment fields;         ///< `JobState`, `EndTime` and so on.
  std::vector<Grant> grants;  ///< From the `Nodes=` lines.

  /// Empty where Slurm prints `(null)`.
  std::string field(std::string_view name) const;
};

std::optional<ScontrolJob> parse_job(std::string_view text, std::string_view id);
/// `[D-][H:]M:S`
std::optional<Duration> parse_time(std::string_view text);
/// Never negative. Nothing for a job with no limit.
std::optional<Duration> time_left(const ScontrolJob& job, WallTime now);

/// Joins the environment with `scontrol show job -d` and `scontrol show config`. Either may be empty.
Allocation allocation_from(const Environment& environment, std::string_view job_text,
                           std::string_view config_text, WallTime now);

/// The sbatch options that ask for the same again, since some may have been on the command line only.
std::vector<std::string> options_like(const ScontrolJob& job);

constexpr std::string_view kQueueFormat = "%F|%T|%r|%o";
std::vector<QueueEntry> parse_queue(std::string_view text);

}  // namespace packrun::batch::slurm
