#include "node/keeper/process/task_environment.h"

#include <fmt/core.h>
#include <sys/syscall.h>

#include <array>

#include "packrun/base/files.h"
#include "packrun/base/json_writer.h"
#include "packrun/base/ranges.h"
#include "packrun/base/text.h"

namespace packrun::node {
namespace {

constexpr const char* kDevicesVariable = "CUDA_VISIBLE_DEVICES";
constexpr std::array kThreadCounts{"OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS",
                                   "NUMEXPR_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"};

/// Slurm's variables for a job of one node, so that a task's own mpirun keeps to its node and its CPUs.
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
  auto* const old = find_by(values, name, &Variables::value_type::first);
  if (old == nullptr) return (void)values.emplace_back(name, std::move(value));
  old->second = std::move(value);
}

}  // namespace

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
  const NodeContext& context = assignment_.context;
  auto devices = transformed(reservation.devices,
                             [&](const std::uint32_t device) { return context.device_ids.at(device); });
  const std::string cpus = std::to_string(reservation.cpus);
  reservation_ = reservation;
  resources_ = {{"PACKRUN_NODE", context.node},
                {"PACKRUN_CPUS", cpus},
                {"PACKRUN_MEMORY_MB", std::to_string(reservation.memory.count() / mib(1).count())},
                {kDevicesVariable, join(devices, ",")}};

  defaults_.clear();
  if (assignment_.process_env.environment.contains("SLURM_JOB_NODELIST")) {
    defaults_ = as_a_job_of_one_node(
        lookup(assignment_.process_env.environment, "SLURMD_NODENAME").value_or(context.node), cpus);
  }
  if (assignment_.process_env.environment.contains("PBS_NODEFILE")) {
    // A memfd disappears with the keeper, however that ends.
    hosts_ = Fd(static_cast<int>(syscall(SYS_memfd_create, "hosts", 1U /* MFD_CLOEXEC */)));
    for (int cpu = 0; cpu < reservation.cpus; ++cpu) (void)write_all(hosts_.get(), context.node + "\n");
    defaults_.emplace_back("PBS_NODEFILE", fmt::format("/proc/{}/fd/{}", getpid(), hosts_.get()));
    defaults_.emplace_back("NCPUS", cpus);
  }
  for (const char* name : kThreadCounts) defaults_.emplace_back(name, cpus);
  // What is printed for one task must reach the keeper before its answer does.
  if (assignment_.step.persistent) defaults_.emplace_back("PYTHONUNBUFFERED", "1");
  std::erase_if(defaults_,
                [&](const auto& entry) { return contains(context.workflow_env_names, entry.first); });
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
    // A step may not override CUDA_VISIBLE_DEVICES, or two tasks would use the same device.
    if (value.unset.empty() && name != kDevicesVariable) set_value(own, name, std::move(value.text));
    unset.insert(unset.end(), value.unset.begin(), value.unset.end());
  }
  return unset;
}

std::optional<std::string> TaskVariables::find(std::string_view name, const Variables& own) const {
  if (auto value = lookup(own, name)) return value;
  if (auto value = lookup(defaults_, name)) return value;
  return lookup(assignment_.process_env.environment, name);
}

Resolver TaskVariables::resolver() const {
  return [this](std::string_view name) { return find(name); };
}

Variables TaskVariables::complete(const Variables& own) const {
  Variables all = own;
  all.reserve(own.size() + defaults_.size() + 2 * (kThreadCounts.size() + 1) + 2);
  for (const auto& entry : defaults_) {
    if (!lookup(own, entry.first)) all.push_back(entry);
  }
  // Variables with Apptainer's prefixes survive `--cleanenv`.
  const auto pass_to_containers = [&](const char* name) {
    const std::string value = find(name, own).value_or("");
    const auto& stated = assignment_.context.workflow_env_names;
    for (const char* prefix : {"APPTAINERENV_", "SINGULARITYENV_"}) {
      std::string full = std::string(prefix).append(name);
      if (lookup(own, full) || contains(stated, full)) continue;
      all.emplace_back(std::move(full), value);
    }
  };
  pass_to_containers(kDevicesVariable);
  for (const char* name : kThreadCounts) pass_to_containers(name);
  return all;
}

Variables TaskVariables::for_persistent() const {
  Variables own = resources_;
  (void)add_step_values(own);
  return complete(own);
}

std::string TaskVariables::as_request() const {
  JsonWriter json;
  json.begin_object();
  for (const auto& [name, value] : own_) json.field(name, value);
  return json.end_object().take() + '\n';
}

}  // namespace packrun::node
