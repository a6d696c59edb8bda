#include "packrun/batch/batch_system.h"

#include <fmt/core.h>

#include <algorithm>

#include "batch/systems.h"
#include "packrun/base/text.h"

namespace packrun::batch {
namespace {

bool belongs_to_the_job(std::string_view name) {
  // These say how to reach the scheduler, or are the user's own choices.
  if (starts_with_any(name, {"SLURM_CONF", "SLURM_JWT", "SLURM_CLUSTERS", "SLURM_MPI_TYPE", "PBS_CONF_FILE",
                             "PBS_DEFAULT", "PBS_SERVER", "PBS_EXEC", "PBS_HOME", "PMIX_MCA_"})) {
    return false;
  }
  return name == "NCPUS" || starts_with_any(name, {"SLURM_",
                                                   "SLURMD_",
                                                   "SRUN_",
                                                   "PBS_",
                                                   "PMI_",
                                                   "PMIX_",
                                                   "PRTE_",
                                                   "ORTE_",
                                                   "HYDI_",
                                                   "MPI_LOCAL",
                                                   "MPIR_CVAR_CH3_INTERFACE_HOSTNAME",
                                                   "OMPI_COMM_WORLD_",
                                                   "OMPI_APP_",
                                                   "OMPI_ARGV",
                                                   "OMPI_COMMAND",
                                                   "OMPI_FILE_LOCATION",
                                                   "OMPI_FIRST_RANKS",
                                                   "OMPI_NUM_APP_CTX",
                                                   "OMPI_UNIVERSE_SIZE",
                                                   "OMPI_WORLD_",
                                                   "OMPI_MCA_ess",
                                                   "OMPI_MCA_orte_",
                                                   "OMPI_MCA_pmix",
                                                   "OMPI_MCA_initial_wdir",
                                                   "OMPI_MCA_shmem_RUNTIME",
                                                   "PACKRUN_LAUNCH",
                                                   "CUDA_VISIBLE_DEVICES",
                                                   "ROCR_VISIBLE_DEVICES",
                                                   "GPU_DEVICE_ORDINAL",
                                                   "ZE_AFFINITY_MASK"});
}

}  // namespace

bool mentions(std::string_view text, std::initializer_list<std::string_view> phrases) {
  return std::ranges::any_of(
      phrases, [&](std::string_view phrase) { return text.find(phrase) != std::string_view::npos; });
}

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](auto prefix) { return text.starts_with(prefix); });
}

std::string complaint(const CommandResult& result, std::initializer_list<std::string_view> harmless) {
  if (result.succeeded()) return {};
  // A site's submit filter may explain itself on standard output.
  const auto said = trim(trim(result.errors).empty() ? result.output : result.errors);
  if (said.empty()) return fmt::format("exit status {}, and no message", result.status.value_or(-1));
  std::vector<std::string> lines;
  for (const auto line : split(said, '\n')) {
    if (!mentions(line, harmless)) lines.push_back(printable(trim(line)));
  }
  return join(lines, "\n");
}

std::unique_ptr<BatchSystem> batch_system(const std::string& name, const Environment& environment) {
  if (name == "slurm") return make_slurm(environment);
  if (name == "pbs" || name == "torque") return make_pbs(name, environment);
  return nullptr;
}

bool same_job(std::string_view a, std::string_view b) {
  return !a.empty() && split(a, '.').front() == split(b, '.').front();
}

std::optional<EnclosingJob> enclosing_job(const Environment& environment) {
  const auto variable = [&](std::string_view name) { return lookup(environment, name).value_or(""); };
  // Slurm first: its PBS look-alike plugin also sets PBS_JOBID.
  if (std::string id = variable("SLURM_JOB_ID"); !id.empty()) {
    const std::string array = variable("SLURM_ARRAY_JOB_ID");
    return EnclosingJob{"slurm", array.empty() ? id : array, !array.empty()};
  }
  std::string id = variable("PBS_JOBID");
  if (id.empty()) return std::nullopt;
  const auto open = id.find('[');
  const auto close = id.find(']');
  const bool in_array = open < close && close != std::string::npos;
  if (in_array) id.erase(open + 1, close - open - 1);
  const bool torque = environment.contains("PBS_VNODENUM") || environment.contains("PBS_NUM_PPN") ||
                      mentions(variable("PBS_VERSION"), {"TORQUE"});
  return EnclosingJob{torque ? "torque" : "pbs", id, in_array};
}

std::optional<std::string> installed_scheduler(const Environment& environment) {
  if (const auto job = enclosing_job(environment)) return job->scheduler;
  // Slurm first: it also ships a qsub.
  if (find_program("sbatch", environment)) return "slurm";
  const auto version = run_command({"qstat", "--version"}, environment, kQueryTimeout);
  if (mentions(version.output, {"pbs_version"})) return "pbs";
  if (mentions(version.errors + version.output, {"Version:", "version:"})) return "torque";
  return std::nullopt;
}

Environment outside_the_job(Environment environment) {
  const auto job = enclosing_job(environment);
  if (!job) return environment;
  std::erase_if(environment, [&](const auto& entry) {
    // Many sites give each job a TMPDIR that is named after it and removed with it.
    return belongs_to_the_job(entry.first) || (entry.first == "TMPDIR" && mentions(entry.second, {job->id}));
  });
  return environment;
}

}  // namespace packrun::batch
