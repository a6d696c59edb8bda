#include "batch/slurm/slurm.h"

#include <fmt/core.h>
#include <unistd.h>

#include "batch/commands.h"
#include "packrun/base/files.h"
#include "packrun/base/log.h"
#include "packrun/base/ranges.h"
#include "packrun/base/text.h"

namespace packrun::batch::slurm {
namespace {

/// Slurm prints a script's path and its arguments with only spaces between them.
std::vector<std::string> script_arguments(const std::string& command) {
  for (auto space = command.find(' '); space != std::string::npos; space = command.find(' ', space + 1)) {
    if (!read_file(command.substr(0, space))) continue;
    const auto rest = words(std::string_view(command).substr(space));
    return {rest.begin(), rest.end()};
  }
  return {};
}

JobEnd end_in(std::string_view state) {
  if (state.starts_with("PREEMPTED")) return JobEnd::preempted;
  return state.starts_with("CANCELLED") ? JobEnd::cancelled : JobEnd::other;
}

class Slurm final : public BatchSystem {
 public:
  explicit Slurm(const Environment& environment) : environment_(environment), for_queries_(environment) {
    // Users keep filters and formats in these, which would hide jobs from us.
    std::erase_if(for_queries_, [](const auto& entry) {
      return starts_with_any(entry.first, {"SQUEUE_", "SCANCEL_", "SACCT_", "SCONTROL_"});
    });
    for_queries_["SLURM_TIME_FORMAT"] = "%s";
  }

  Allocation allocation() const override {
    const auto job = show(value_of(environment_, "SLURM_JOB_ID"));
    if (!job.succeeded()) {
      log::warning("going by the SLURM_ variables alone, since scontrol failed: " + complaint(job));
    }
    const auto config = job.succeeded() ? ask({"scontrol", "show", "config"}) : CommandResult{};
    return allocation_from(environment_, job.output, config.output, steady_wall_now());
  }

  std::optional<Duration> time_left(const std::string& id) const override {
    const auto job = parse_job(show(id).output, id);
    return job ? slurm::time_left(*job, steady_wall_now()) : std::nullopt;
  }

  Liveness liveness_of(const JobIdentity& asked) const override {
    if (!asked.cluster.empty() && asked.cluster != cluster_name()) return Liveness::unknown;
    const auto answer = show(asked.id);
    const auto job = parse_job(answer.output, asked.id);
    if (!job) {
      const bool is_forgotten =
          asked.is_own_user && contains(answer.errors + answer.output, "Invalid job id");
      return is_forgotten ? Liveness::gone : Liveness::unknown;
    }
    const std::string state = job->field("JobState");
    if (state == "COMPLETING") return Liveness::unknown;
    if (parse_integer(job->field("Restarts")).value_or(0) > asked.restarts ||
        starts_with_any(state, {"COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL", "PREEMPTED",
                                "BOOT_FAIL", "DEADLINE", "OUT_OF_MEMORY"}))
      return Liveness::gone;
    if (state == "SUSPENDED" || state == "STOPPED") return Liveness::suspended;
    return state == "RUNNING" ? Liveness::alive : Liveness::unknown;
  }

  JobEnd end_of(const std::string& id) const override {
    if (const auto job = parse_job(show(id).output, id)) {
      // After a grace time, preemption leaves the state CANCELLED.
      if (parse_integer(job->field("PreemptTime")).value_or(0) > 0) return JobEnd::preempted;
      if (job->field("JobState") != "COMPLETING") return end_in(job->field("JobState"));
    }
    // The controller hides the cause until a job's processes are gone, and forgets it some minutes later.
    const auto account = ask({"sacct", "-X", "-n", "-P", "-j", id, "-o", "State"});
    return account.succeeded() ? end_in(trim(account.output)) : JobEnd::other;
  }

  std::optional<ResubmitRequest> resubmission(const std::string& id) const override {
    const auto job = parse_job(show(id).output, id);
    const auto script = ask({"scontrol", "write", "batch_script", id, "-"});
    if (!job || !script.output.starts_with("#!")) return std::nullopt;
    ResubmitRequest resubmission{.text = script.output,
                                 .request = {.folder = job->field("WorkDir"),
                                             .options = options_like(*job),
                                             .arguments = script_arguments(job->field("Command"))}};
    if (const auto elements = lookup(environment_, "SLURM_ARRAY_TASK_COUNT")) {
      const std::string throttle = job->field("ArrayTaskThrottle");
      resubmission.request.options.push_back(
          fmt::format("--array=1-{}{}{}", *elements, throttle.empty() ? "" : "%", throttle));
    }
    // Where each job writes to the same file, the next must not wipe it.
    resubmission.request.options.emplace_back("--open-mode=append");
    return resubmission;
  }

  std::optional<std::vector<QueueEntry>> list(const std::vector<std::string>&) const override {
    const auto answer = ask({"squeue", "--all", "--noheader", fmt::format("--user={}", getuid()),
                             fmt::format("--format={}", kQueueFormat)});
    return answer.succeeded() ? std::optional(parse_queue(answer.output)) : std::nullopt;
  }

  SubmitAnswer submit(const SubmitRequest& request) const override {
    Environment environment = outside_the_job(environment_);
    for (const auto& name :
         dialect()->overriding_variables(read_file(request.script).value_or(""), environment)) {
      environment.erase(name);
    }
    environment.erase("SBATCH_WAIT");
    Words command = Words{"sbatch", "--parsable"} + request.options;
    if (!request.after.empty()) command.push_back("--dependency=afterany:" + request.after);
    command = command + Words{request.script} + request.arguments;
    const auto answer = run_command(command, environment, kChangeTimeout, request.folder);
    if (!answer.succeeded()) return {.message = complaint(answer)};
    // `ID` or `ID;CLUSTER`, perhaps among a site's notices.
    for (const auto line : split(answer.output, '\n')) {
      const auto id = split(trim(line), ';').front();
      if (parse_integer(id)) return {std::string(id), std::string(trim(answer.errors))};
    }
    return {.message = "sbatch printed no job id: " + printable(trim(answer.output + answer.errors))};
  }

  std::string cancel(const std::vector<std::string>& ids) const override {
    return complaint(run_command(Words{"scancel"} + ids, for_queries_, kChangeTimeout),
                     {"Invalid job id", "already complet"});
  }

  std::unique_ptr<ScriptDialect> dialect() const override { return make_dialect(); }

  void find_launch_tools(LaunchTools& tools) const override {
    // Before Slurm 22.05 each line starts with `srun: `, and goes to standard error.
    const CommandResult result = run_command({"srun", "--mpi=list"}, environment_, 30s);
    const std::string listing = result.output + result.errors;
    for (const auto name : words(listing)) tools.srun_plugins.emplace_back(name);
  }

  std::vector<LaunchLine> launch_lines(const Allocation& allocation, const LaunchTools& tools,
                                       const LaunchOptions& options) const override {
    return slurm::launch_lines(allocation, tools, options, environment_);
  }

 private:
  CommandResult ask(const std::vector<std::string>& command) const {
    return run_command(command, for_queries_, kQueryTimeout);
  }
  std::string cluster_name() const {
    if (const auto name = lookup(environment_, "SLURM_CLUSTER_NAME")) return *name;
    const std::string config = ask({"scontrol", "show", "config"}).output;
    for (const auto line : split(config, '\n')) {
      if (line.starts_with("ClusterName ")) return std::string(words(line).back());
    }
    return {};
  }

  CommandResult show(const std::string& id) const { return ask({"scontrol", "-d", "show", "job", id}); }

  Environment environment_;
  Environment for_queries_;
};

std::unique_ptr<BatchSystem> make(const std::string& name, const Environment& environment) {
  return name == "slurm" ? std::make_unique<Slurm>(environment) : nullptr;
}

std::optional<EnclosingJob> job_in(const Environment& environment) {
  const std::string id = value_of(environment, "SLURM_JOB_ID");
  const std::string array = value_of(environment, "SLURM_ARRAY_JOB_ID");
  if (id.empty()) return std::nullopt;
  return EnclosingJob{"slurm", array.empty() ? id : array, !array.empty(), id};
}

std::optional<std::string> installed(const Environment& environment) {
  return find_program("sbatch", environment) ? std::optional("slurm") : std::nullopt;
}

}  // namespace

RegistryRow registry_row() {
  return {.make = make,
          .enclosing_job = job_in,
          .installed = installed,
          .job_variables = {"SLURM_", "SLURMD_", "SRUN_"},
          .site_variables = {"SLURM_CONF", "SLURM_JWT", "SLURM_CLUSTERS", "SLURM_MPI_TYPE"},
          .node_variables = {"SLURM"}};
}

}  // namespace packrun::batch::slurm
