#pragma once

#include "batch/registry.h"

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

}  // namespace packrun::batch::slurm
