#pragma once

#include "packrun/batch/batch_system.h"
#include "packrun/batch/launch.h"

namespace packrun::batch {

/// What a batch system's folder provides before it is known which system is in use.
struct RegistryRow {
  /// Null unless `name` is one of this system's.
  std::unique_ptr<BatchSystem> (*make)(const std::string& name, const Environment&);
  std::optional<EnclosingJob> (*enclosing_job)(const Environment&);
  /// The system's name, if its commands are on the PATH.
  std::optional<std::string> (*installed)(const Environment&);
  // Prefixes of the system's environment variables.
  std::vector<std::string_view> job_variables;   ///< Set for a job, so not passed to one that it submits.
  std::vector<std::string_view> site_variables;  ///< Exceptions to those: the site's and the user's settings.
  std::vector<std::string_view> node_variables;  ///< Not forwarded by mpiexec, since each node has its own.
};

/// One row for each folder, in the order of detection.
const std::vector<RegistryRow>& registry();

/// How mpiexec reaches the other nodes.
enum class MpiexecRoute { scheduler, remote_shell, ssh };

/// The line on which MPI's own launcher starts one rank on each node.
LaunchLine mpiexec_line(MpiexecRoute route, const Allocation& allocation, const LaunchTools& tools,
                        const LaunchOptions& options, const Environment& environment);

}  // namespace packrun::batch
