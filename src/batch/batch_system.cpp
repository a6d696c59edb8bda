#include "packrun/batch/batch_system.h"

#include "batch/commands.h"
#include "batch/host_list.h"
#include "batch/pbs/pbs.h"
#include "batch/slurm/slurm.h"
#include "packrun/base/ranges.h"
#include "packrun/base/text.h"

namespace packrun::batch {
namespace {

/// Whether the batch system, the MPI launcher or the GPU binding set this variable for one job.
bool belongs_to_the_job(std::string_view name) {
  for (const RegistryRow& row : registry()) {
    if (starts_with_any(name, row.job_variables)) return !starts_with_any(name, row.site_variables);
  }
  const bool of_launcher = starts_with_any(name, {"PMI_", "PMIX_", "PRTE_", "ORTE_", "HYDI_", "MPI_LOCAL",
                                                  "MPIR_CVAR_CH3_INTERFACE_HOSTNAME", "PACKRUN_LAUNCH"});
  const bool of_open_mpi = starts_with_any(
      name, {"OMPI_COMM_WORLD_", "OMPI_APP_", "OMPI_ARGV", "OMPI_COMMAND", "OMPI_FILE_LOCATION",
             "OMPI_FIRST_RANKS", "OMPI_NUM_APP_CTX", "OMPI_UNIVERSE_SIZE", "OMPI_WORLD_", "OMPI_MCA_ess",
             "OMPI_MCA_orte_", "OMPI_MCA_pmix", "OMPI_MCA_initial_wdir", "OMPI_MCA_shmem_RUNTIME"});
  const bool of_gpus = starts_with_any(
      name, {"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK"});
  return name == "NCPUS" || (of_launcher && !name.starts_with("PMIX_MCA_")) || of_open_mpi || of_gpus;
}

}  // namespace

const std::vector<RegistryRow>& registry() {
  // Slurm comes first, since it also ships a qsub, and has a plugin that sets PBS_JOBID.
  static const std::vector<RegistryRow> rows{slurm::registry_row(), pbs::registry_row()};
  return rows;
}

std::unique_ptr<BatchSystem> batch_system(const std::string& name, const Environment& environment) {
  for (const RegistryRow& row : registry()) {
    if (auto system = row.make(name, environment)) return system;
  }
  return nullptr;
}

std::unique_ptr<ScriptDialect> script_dialect(const std::string& scheduler) {
  const auto system = batch_system(scheduler, {});
  return system ? system->dialect() : pbs::make_dialect(pbs::Flavor::unknown);
}

std::optional<EnclosingJob> enclosing_job(const Environment& environment) {
  for (const RegistryRow& row : registry()) {
    if (auto job = row.enclosing_job(environment)) return job;
  }
  return std::nullopt;
}

std::optional<std::string> installed_scheduler(const Environment& environment) {
  if (const auto job = enclosing_job(environment)) return job->scheduler;
  for (const RegistryRow& row : registry()) {
    if (auto name = row.installed(environment)) return name;
  }
  return std::nullopt;
}

bool same_job(std::string_view a, std::string_view b) {
  return !a.empty() && split(a, '.').front() == split(b, '.').front();
}

Environment outside_the_job(Environment environment) {
  const auto job = enclosing_job(environment);
  if (!job) return environment;
  std::erase_if(environment, [&](const auto& entry) {
    // Many sites give each job a TMPDIR that is named after it and removed with it.
    return belongs_to_the_job(entry.first) || (entry.first == "TMPDIR" && contains(entry.second, job->id));
  });
  return environment;
}

std::optional<Allocation> detect_allocation(const Environment& environment) {
  const auto job = enclosing_job(environment);
  if (!job) return std::nullopt;
  return batch_system(job->scheduler, environment)->allocation();
}

const Grant* find_grant(const Allocation& allocation, const std::string& host) {
  const Grant* similar = nullptr;
  for (const auto& grant : allocation.nodes) {
    if (grant.node == host) return &grant;
    if (similar == nullptr && same_host(grant.node, host)) similar = &grant;
  }
  return similar;
}

std::optional<Duration> query_time_left(const Allocation& allocation) {
  const auto system = batch_system(allocation.scheduler, current_environment());
  return system ? system->time_left(allocation.job) : std::nullopt;
}

}  // namespace packrun::batch
