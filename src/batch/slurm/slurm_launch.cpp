#include <fmt/core.h>

#include <algorithm>

#include "batch/commands.h"
#include "batch/registry.h"
#include "batch/slurm/slurm.h"
#include "packrun/base/ranges.h"
#include "packrun/base/text.h"

namespace packrun::batch::slurm {
namespace {

/// Zero unless every node has the same number.
int gpus_on_each_node(const Allocation& allocation) {
  const auto gpus = allocation.nodes.front().gpus;
  const bool even =
      std::ranges::all_of(allocation.nodes, [&](const Grant& grant) { return grant.gpus == gpus; });
  return even ? gpus.value_or(0) : 0;
}

}  // namespace

Environment without_task_shape(Environment environment) {
  std::erase_if(environment, [](const auto& entry) {
    return starts_with_any(
        entry.first, {"SLURM_CPUS_PER_", "SRUN_CPUS_PER_", "SLURM_NTASKS_PER_", "SLURM_TRES_PER_TASK",
                      "SLURM_GPUS_PER_TASK", "SLURM_GPU_BIND", "SLURM_TRES_BIND", "SLURM_CPU_BIND",
                      "SLURM_MEM_BIND", "SLURM_DISTRIBUTION", "SLURM_HINT", "SLURM_EXACT", "SLURM_LABELIO",
                      "SLURM_STDOUTMODE", "SLURM_STDERRMODE", "SLURM_PTY_", "SRUN_OUTPUT"});
  });
  // One may be left from the job that submitted this one, and srun refuses two. With none, the step
  // has the job's memory.
  const auto is_memory = [](const auto& entry) { return entry.first.starts_with("SLURM_MEM_PER_"); };
  if (std::ranges::count_if(environment, is_memory) > 1) std::erase_if(environment, is_memory);
  return environment;
}

std::vector<LaunchLine> launch_lines(const Allocation& allocation, const LaunchTools& tools,
                                     const LaunchOptions& options, const Environment& environment) {
  const std::size_t count = allocation.nodes.size();
  Words flags{fmt::format("--nodes={}", count), fmt::format("--ntasks={}", count), "--ntasks-per-node=1",
              "--whole", "--cpu-bind=none", "--export=ALL", "--input=0",
              // The loss of a node or a rank is not to end the others.
              "--no-kill", "--kill-on-bad-exit=0", "--wait=0"};
  if (options.names_nodes)
    flags.push_back("--nodelist=" + join(transformed(allocation.nodes, &Grant::node), ","));
  if (allocation.has_oom_kill_step) flags.emplace_back("--oom-kill-step=0");
  if (options.overlap || environment.contains("SLURM_STEP_ID")) flags = flags + Words{"--overlap", "--mem=0"};

  Environment cleaned = without_task_shape(environment);
  // The default may let a rank leave MPI_Init early; see MpiTransport::await_all_ranks().
  cleaned.try_emplace("SLURM_PMIX_FENCE", "ring");

  std::vector<LaunchLine> lines;
  const auto add = [&](const Words& own) {
    const Words words = Words{"srun"} + own;
    lines.push_back({words + flags, cleaned, join(words, " ")});
  };
  Words plugins;
  for (const auto& plugin : tools.family == MpiFamily::open_mpi ? Words{"pmix"} : Words{"pmi2", "pmix"}) {
    if (contains(tools.srun_plugins, plugin)) plugins.push_back(plugin);
  }
  // Slurm lists this one on any machine.
  if (tools.family == MpiFamily::mpich && environment.contains("CRAY_MPICH_VERSION")) {
    plugins.insert(plugins.begin(), "cray_shasta");
  }
  if (count == 1) plugins = {"none"};  // One rank never calls MPI.
  for (const auto& plugin : plugins) {
    // Under --exclusive or --gpus-per-task a step gets only the GPUs that it names.
    if (const int gpus = gpus_on_each_node(allocation); gpus > 0) {
      add({"--mpi=" + plugin, fmt::format("--gres=gpu:{}", gpus)});
    }
    add({"--mpi=" + plugin});
  }
  lines.push_back(mpiexec_line(MpiexecRoute::scheduler, allocation, tools, options, environment));
  return lines;
}

}  // namespace packrun::batch::slurm
