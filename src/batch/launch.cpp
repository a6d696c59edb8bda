#include "packrun/batch/launch.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

#include "batch/systems.h"
#include "packrun/base/error.h"
#include "packrun/base/files.h"
#include "packrun/base/subprocess.h"
#include "packrun/base/text.h"

namespace packrun::batch {
namespace {

using Words = std::vector<std::string>;

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::optional<Launcher> launcher_from(const Environment& environment, std::string_view rank_variable,
                                      std::string_view size_variable) {
  const auto number = [&](std::string_view name) {
    return parse_integer(lookup(environment, name).value_or(""));
  };
  const auto rank = number(rank_variable);
  const auto size = number(size_variable);
  if (!rank || !size) return std::nullopt;
  return Launcher{.rank = static_cast<int>(*rank), .size = static_cast<int>(*size)};
}

/// The shell of `srun --pty` or `salloc` is a step, but nobody has started packrun on its other nodes.
bool in_interactive_step(const Environment& environment) {
  constexpr std::int64_t kFirstSpecialStep = 0xfffffff0;
  return environment.contains("SLURM_PTY_PORT") ||
         parse_integer(lookup(environment, "SLURM_STEP_ID").value_or("")).value_or(0) >= kFirstSpecialStep;
}

std::string find_mpiexec(MpiFamily family, const std::string& built_with) {
  // Debian installs both families side by side, and the plain name is a link to either.
  const std::string own_name = family == MpiFamily::open_mpi ? "mpiexec.openmpi" : "mpiexec.mpich";
  for (const auto& path : {resolve_path(parent_folder(built_with), own_name), built_with}) {
    if (path.starts_with('/') && ::access(path.c_str(), X_OK) == 0) return path;
  }
  return "mpiexec";
}

/// Before 22.05 each line starts with `srun: `, and they go to standard error.
Words find_srun_plugins(const Environment& environment) {
  const CommandResult result = run_command({"srun", "--mpi=list"}, environment, std::chrono::seconds(30));
  const std::string listing = result.output + result.errors;
  const auto names = words(listing);
  return {names.begin(), names.end()};
}

/// What sbatch exports about the job's own tasks would cut our one rank down to one task's share.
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

/// Zero unless every node has the same number.
int gpus_on_each_node(const Allocation& allocation) {
  const auto gpus = allocation.nodes.front().gpus;
  const bool even =
      std::ranges::all_of(allocation.nodes, [&](const Grant& grant) { return grant.gpus == gpus; });
  return even ? gpus.value_or(0) : 0;
}

std::vector<LaunchLine> srun_lines(const Allocation& allocation, const LaunchTools& tools, bool overlap,
                                   const Environment& environment) {
  const std::size_t count = allocation.nodes.size();
  Words flags{fmt::format("--nodes={}", count), fmt::format("--ntasks={}", count), "--ntasks-per-node=1",
              "--whole", "--cpu-bind=none", "--export=ALL", "--input=0",
              // The loss of a node or a rank is not to end the others.
              "--no-kill", "--kill-on-bad-exit=0", "--wait=0"};
  if (allocation.has_oom_kill_step) flags.emplace_back("--oom-kill-step=0");
  if (overlap || environment.contains("SLURM_STEP_ID")) flags = flags + Words{"--overlap", "--mem=0"};

  const Environment cleaned = without_task_shape(environment);

  std::vector<LaunchLine> lines;
  const auto add = [&](const Words& own) {
    const Words words = Words{"srun"} + own;
    lines.push_back({words + flags, cleaned, join(words, " ")});
  };
  Words plugins;
  for (const auto& plugin : tools.family == MpiFamily::open_mpi ? Words{"pmix"} : Words{"pmi2", "pmix"}) {
    if (std::count(tools.srun_plugins.begin(), tools.srun_plugins.end(), plugin) > 0)
      plugins.push_back(plugin);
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
  return lines;
}

/// The job script's environment is to reach every node, but for what each node has of its own. Left to
/// themselves, Open MPI passes on none of it and MPICH all of it.
Words shared_variables(const Environment& environment) {
  constexpr std::array<std::string_view, 9> own{"_",
                                                "HOST",
                                                "HOSTNAME",
                                                "NCPUS",
                                                "TMPDIR",
                                                "PWD",
                                                "GPU_DEVICE_ORDINAL",
                                                "PBS_JOBDIR",
                                                kRemoteShellVariable};
  Words names;
  for (const auto& [name, value] : environment) {
    if (std::count(own.begin(), own.end(), name) == 0 && !name.ends_with("_VISIBLE_DEVICES") &&
        name.find(',') == std::string::npos &&
        !starts_with_any(name, {"SLURM", "OMPI_", "PBS_NODENUM", "PBS_VNODENUM", "PBS_TASKNUM", "PBS_MOMPORT",
                                "PBS_JOBCOOKIE", "PBS_GPUFILE"})) {
      names.push_back(name);
    }
  }
  return names;
}

/// How mpiexec reaches the other nodes.
enum class Route { scheduler, remote_shell, ssh };

Words open_mpi_flags(Route route, const std::string& hosts, const LaunchTools& tools,
                     const Words& variables) {
  Words flags{"--map-by", "ppr:1:node", "--bind-to", "none"};
  if (route != Route::scheduler) flags = flags + Words{"--host", hosts};
  if (route == Route::remote_shell) {
    // Daemons that stay attached are in PBS's sight, and end with the job.
    flags = flags + Words{"--mca", "plm_rsh_agent",           tools.packrun, "--mca", "plm_rsh_no_tree_spawn",
                          "1",     "--leave-session-attached"};
  }
  for (const auto& name : variables) flags = flags + Words{"-x", name};
  return flags;
}

Words mpich_flags(Route route, const std::string& hosts, const LaunchTools& tools, const Words& variables) {
  Words flags{"-ppn", "1"};
  if (route != Route::scheduler) flags = flags + Words{"-hosts", hosts};
  if (route == Route::remote_shell)
    flags = flags + Words{"-launcher", "rsh", "-launcher-exec", tools.packrun};
  if (route == Route::ssh) flags = flags + Words{"-launcher", "ssh"};
  return flags + Words{"-genvlist", join(variables, ",")};
}

LaunchLine mpiexec_line(Route route, const Allocation& allocation, const LaunchTools& tools,
                        const std::string& interface, const Environment& environment) {
  Words hosts;
  for (const auto& grant : allocation.nodes) hosts.push_back(grant.node);
  const bool open_mpi = tools.family == MpiFamily::open_mpi;
  LaunchLine line{.words = Words{tools.mpiexec, "-n", std::to_string(hosts.size())} +
                           (open_mpi ? open_mpi_flags : mpich_flags)(route, join(hosts, ","), tools,
                                                                     shared_variables(environment)),
                  .environment = without_task_shape(environment),
                  .summary = tools.mpiexec};
  if (!interface.empty()) {
    line.words = line.words +
                 (open_mpi ? Words{"--mca", "oob_tcp_if_include", interface} : Words{"-iface", interface});
  }
  if (route == Route::remote_shell) {
    line.environment[kRemoteShellVariable] = tools.remote_shell;
    line.summary += " over " + tools.remote_shell;
  }
  if (route == Route::ssh) line.summary += " over ssh";
  return line;
}

}  // namespace

std::optional<Launcher> detect_launcher(const Environment& environment) {
  // A task inherits Slurm's variables from our rank, but none of MPI's.
  if (environment.contains("PACKRUN_TASK") && !environment.contains("PMIX_RANK") &&
      !environment.contains("PMI_RANK")) {
    return std::nullopt;
  }
  if (const auto found = launcher_from(environment, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"))
    return found;
  const auto pmi = launcher_from(environment, "PMI_RANK", "PMI_SIZE");
  // MPICH's mpiexec starts its helpers with srun, so its ranks have a step's variables too.
  if (pmi && environment.contains("MPI_LOCALRANKID")) return pmi;
  if (in_interactive_step(environment)) return std::nullopt;
  if (auto step = launcher_from(environment, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS");
      step && (!pmi || pmi->size == step->size)) {
    step->is_srun = true;
    return step;
  }
  if (pmi) return pmi;
  for (const auto* name : {"PMIX_RANK", "PALS_RANKID"}) {
    if (const auto rank = parse_integer(lookup(environment, name).value_or(""))) {
      return Launcher{.rank = static_cast<int>(*rank)};
    }
  }
  return std::nullopt;
}

LaunchTools find_launch_tools(MpiFamily family, const std::string& built_with, const Allocation& allocation,
                              const Environment& environment) {
  LaunchTools tools{
      .family = family, .mpiexec = find_mpiexec(family, built_with), .packrun = own_executable()};
  if (allocation.scheduler == "slurm") {
    tools.srun_plugins = find_srun_plugins(environment);
  } else {
    tools.remote_shell =
        find_program(allocation.scheduler == "torque" ? "pbsdsh" : "pbs_tmrsh", environment).value_or("");
  }
  return tools;
}

std::vector<LaunchLine> launch_lines(const Allocation& allocation, const LaunchTools& tools,
                                     const LaunchOptions& options, const Environment& environment) {
  std::vector<LaunchLine> lines;
  std::vector<Route> routes{Route::scheduler};
  if (allocation.scheduler == "slurm") {
    lines = srun_lines(allocation, tools, options.overlap, environment);
  } else {
    // pbs_tmrsh works whether or not MPI was built for PBS, so it comes first.
    if (!tools.remote_shell.empty()) {
      routes.insert(allocation.scheduler == "pbs" ? routes.begin() : routes.end(), Route::remote_shell);
    }
    routes.push_back(Route::ssh);
  }
  for (const Route route : routes)
    lines.push_back(mpiexec_line(route, allocation, tools, options.interface, environment));
  return lines;
}

LaunchLine custom_launch_line(const std::string& launcher, const Environment& environment) {
  const std::string text(trim(launcher));
  return {{"/bin/sh", "-c", fmt::format("exec {} \"$@\"", text), "launcher"}, environment, text};
}

Variables interface_variables(MpiFamily family, const std::string& interface) {
  if (interface.empty()) return {};
  Variables variables{
      {"UCX_NET_DEVICES", interface}, {"FI_TCP_IFACE", interface}, {"FI_SOCKETS_IFACE", interface}};
  variables.emplace_back(
      family == MpiFamily::open_mpi ? "OMPI_MCA_btl_tcp_if_include" : "MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE",
      interface);
  return variables;
}

std::vector<std::string> remote_shell_command(const std::string& remote_shell,
                                              const std::vector<std::string>& host_and_words) {
  if (host_and_words.size() < 2) {
    throw UserError(fmt::format("{} is set, so packrun expects a host and a command", kRemoteShellVariable),
                    "unset it");
  }
  const Words shell{"/bin/sh", "-c", join({host_and_words.begin() + 1, host_and_words.end()}, " ")};
  const std::string& host = host_and_words.front();
  return (remote_shell.ends_with("pbsdsh") ? Words{remote_shell, "-o", "-h", host}
                                           : Words{remote_shell, host}) +
         shell;
}

}  // namespace packrun::batch
