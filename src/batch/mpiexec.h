#pragma once

#include "packrun/batch/launch.h"

namespace packrun::batch {

/// How mpiexec reaches the other nodes.
enum class MpiexecRoute { scheduler, remote_shell, ssh };

/// The line on which MPI's own launcher starts one rank on each node.
LaunchLine mpiexec_line(MpiexecRoute route, const Allocation& allocation, const LaunchTools& tools,
                        const std::string& interface, const Environment& environment);

}  // namespace packrun::batch
