#include "node/task_environment.h"

#include <fmt/core.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <initializer_list>

#include "packrun/base/files.h"
#include "packrun/base/text.h"

namespace packrun::node {
namespace {

constexpr const char* kDevicesVariable = "CUDA_VISIBLE_DEVICES";
constexpr std::array kThreadCounts{"OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS",
                                   "NUMEXPR_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"};

bool has_prefix(std::string_view name, std::initializer_list<std::string_view> prefixes) {
  return std::any_of(prefixes.begin(), prefixes.end(), [&](auto prefix) { return name.starts_with(prefix); });
}

bool is_launcher_variable(std::string_view name) {
  if (has_prefix(name, {"OMPI_ALLOW_RUN_AS_ROOT", "PRTE_ALLOW_RUN_AS_ROOT"})) return false;
  return has_prefix(name, {"OMPI_", "ORTE_", "PRTE_", "OPAL_MCA", "OPAL_USER_PARAMS", "PMI_", "PMIX_",
                           "HYDRA_", "HYDI_", "MPI_LOCAL", "MPIR_CVAR_CH3_INTERFACE", "SLURM_PMI"});
}

/// With these, an MPI program or a training framework takes itself for one of srun's many tasks.
bool is_step_variable(std::string_view name) {
  return has_prefix(name, {"SLURM_STEP", "SLURM_PROCID", "SLURM_LOCALID", "SLURM_GTIDS", "SLURM_TASK_PID",
                           "SLURM_SRUN_COMM", "SLURM_CPU_BIND", "SLURM_NTASKS", "SLURM_NPROCS",
                           "SLURM_DISTRIBUTION", "PBS_ENVIRONMENT"});
}

/// A task's own mpirun then stays on its node and within its CPUs.
Variables as_a_job_of_one_node(const std::string& node, const std::string& cpus) {
  // MPICH's mpiexec would start its helper with srun, which waits for ever while our own step has the job.
  return {{"HYDRA_BOOTSTRAP", "fork"},
          {"I_MPI_HYDRA_BOOTSTRAP", "fork"},
          {"SLURM_NODELIST", node},
          {"SLURM_JOB_NODELIST", node},
          {"SLURM_NNODES", "1"},
          {"SLURM_JOB_NUM_NODES", "1"},
          {"SLURM_NODEID", "0"},
          {"SLURM_TASKS_PER_NODE", cpus},
          {"SLURM_JOB_CPUS_PER_NODE", cpus},
          {"SLURM_CPUS_ON_NODE", cpus},
          {"SLURM_CPUS_PER_TASK", cpus}};
}

void set_value(Variables& values, std::string_view name, std::string value) {
  const auto old =
      std::find_if(values.begin(), values.end(), [&](auto& entry) { return entry.first == name; });
  if (old == values.end()) return (void)values.emplace_back(name, std::move(value));
  old->second = std::move(value);
}

}  // namespace

std::string job_of(const Resolver& variable) {
  const auto job = variable("SLURM_JOB_ID");
  return job ? *job : variable("PBS_JOBID").value_or("");
}

bool is_task_variable(std::string_view name) {
  constexpr std::array kNames{"PACKRUN_TASK", "PACKRUN_ATTEMPT", "PACKRUN_CPUS",    "PACKRUN_MEMORY_MB",
                              "PACKRUN_DONE", "PACKRUN_RESUME",  "PACKRUN_SCRATCH", "PACKRUN_EXIT_CODE"};
  return std::find(kNames.begin(), kNames.end(), name) != kNames.end();
}

Environment inherited_environment(Environment environment) {
  // With no launcher, any MPI settings are the user's own.
  const bool launched = environment.contains("PMIX_RANK") || environment.contains("PMI_RANK") ||
                        environment.contains("OMPI_COMM_WORLD_RANK");
  std::erase_if(environment, [&](const auto& entry) {
    const std::string& name = entry.first;
    return (launched && is_launcher_variable(name)) || is_step_variable(name) || is_task_variable(name) ||
           name == "PACKRUN_RANKS_AS_NODES";
  });
  return environment;
}

EnvironmentBlock::EnvironmentBlock(const Environment& base) {
  base_.reserve(base.size());
  for (const auto& [name, value] : base) {
    const std::string_view entry = base_.emplace_back(fmt::format("{}={}", name, value));
    positions_.emplace(entry.substr(0, name.size()), base_.size() - 1);
  }
}

char* const* EnvironmentBlock::with(const Variables& values) {
  pointers_.clear();
  for (std::string& entry : base_) pointers_.push_back(entry.data());
  own_.resize(values.size());
  for (std::size_t index = 0; index < values.size(); ++index) {
    const auto& [name, value] = values[index];
    char* entry = own_[index].assign(name).append("=").append(value).data();
    if (const auto old = positions_.find(name); old != positions_.end()) {
      pointers_[old->second] = entry;
    } else {
      pointers_.push_back(entry);
    }
  }
  pointers_.push_back(nullptr);
  return pointers_.data();
}

void TaskVariables::reserve(const protocol::Reservation& reservation) {
  const Site& site = assignment_.site;
  std::vector<std::string> devices;
  devices.reserve(reservation.devices.size());
  for (const std::uint32_t device : reservation.devices) devices.push_back(site.device_ids.at(device));
  const std::string cpus = std::to_string(reservation.cpus);
  reservation_ = reservation;
  resources_ = {{"PACKRUN_NODE", site.node},
                {"PACKRUN_CPUS", cpus},
                {"PACKRUN_MEMORY_MB", std::to_string(reservation.memory.count() / mib(1).count())},
                {kDevicesVariable, join(devices, ",")}};

  defaults_.clear();
  if (assignment_.heritage.environment.contains("SLURM_JOB_NODELIST")) {
    defaults_ = as_a_job_of_one_node(
        lookup(assignment_.heritage.environment, "SLURMD_NODENAME").value_or(site.node), cpus);
  }
  if (assignment_.heritage.environment.contains("PBS_NODEFILE")) {
    // A file with no name, which goes with the keeper however that ends.
    hosts_ = Fd(static_cast<int>(syscall(SYS_memfd_create, "hosts", 1U /* MFD_CLOEXEC */)));
    for (int cpu = 0; cpu < reservation.cpus; ++cpu) (void)write_all(hosts_.get(), site.node + "\n");
    defaults_.emplace_back("PBS_NODEFILE", fmt::format("/proc/{}/fd/{}", getpid(), hosts_.get()));
    defaults_.emplace_back("NCPUS", cpus);
  }
  for (const char* name : kThreadCounts) defaults_.emplace_back(name, cpus);
  // What is printed for one task must reach the keeper before its answer does.
  if (assignment_.step.persistent) defaults_.emplace_back("PYTHONUNBUFFERED", "1");
  std::erase_if(defaults_, [&](const auto& entry) {
    return std::count(site.stated_names.begin(), site.stated_names.end(), entry.first) > 0;
  });
}

std::vector<std::string> TaskVariables::begin(const order::Start& start, const std::string& scratch) {
  if (reservation_ != start.reservation) reserve(start.reservation);
  own_ = resources_;
  for (const auto& [name, value] : start.variables) set_value(own_, name, value);
  set_value(own_, "PACKRUN_TASK", task_name(assignment_.step.name, start.item));
  set_value(own_, "PACKRUN_ATTEMPT", std::to_string(start.attempt.number));
  if (!scratch.empty()) set_value(own_, "PACKRUN_SCRATCH", scratch);
  return add_step_values(own_);
}

std::vector<std::string> TaskVariables::add_step_values(Variables& own) const {
  std::vector<std::string> unset;
  for (const auto& [name, text] : assignment_.step.env) {
    Expanded value = expand(text, [&](std::string_view needed) { return find(needed, own); });
    // Two tasks would otherwise pick the same device.
    if (value.unset.empty() && name != kDevicesVariable) set_value(own, name, std::move(value.text));
    unset.insert(unset.end(), value.unset.begin(), value.unset.end());
  }
  return unset;
}

std::optional<std::string> TaskVariables::find(std::string_view name, const Variables& own) const {
  if (auto value = lookup(own, name)) return value;
  if (auto value = lookup(defaults_, name)) return value;
  return lookup(assignment_.heritage.environment, name);
}

std::optional<std::string> TaskVariables::find(std::string_view name) const { return find(name, own_); }

Resolver TaskVariables::resolver() const {
  return [this](std::string_view name) { return find(name); };
}

Variables TaskVariables::complete(const Variables& own) const {
  Variables all = own;
  all.reserve(own.size() + defaults_.size() + 2 * (kThreadCounts.size() + 1) + 2);
  for (const auto& entry : defaults_) {
    if (!lookup(own, entry.first)) all.push_back(entry);
  }
  // These survive `--cleanenv`.
  const auto pass_to_containers = [&](const char* name) {
    const std::string value = find(name, own).value_or("");
    const auto& stated = assignment_.site.stated_names;
    for (const char* prefix : {"APPTAINERENV_", "SINGULARITYENV_"}) {
      std::string full = std::string(prefix).append(name);
      if (lookup(own, full) || std::count(stated.begin(), stated.end(), full) > 0) continue;
      all.emplace_back(std::move(full), value);
    }
  };
  pass_to_containers(kDevicesVariable);
  for (const char* name : kThreadCounts) pass_to_containers(name);
  return all;
}

Variables TaskVariables::for_process() const { return complete(own_); }

Variables TaskVariables::for_server() const {
  Variables own = resources_;
  (void)add_step_values(own);
  return complete(own);
}

std::string TaskVariables::as_request() const {
  std::string line;
  for (const auto& [name, value] : own_) {
    line.append(line.empty() ? "{" : ",").append(json_quote(name)).append(":").append(json_quote(value));
  }
  return line.append("}\n");
}

}  // namespace packrun::node
