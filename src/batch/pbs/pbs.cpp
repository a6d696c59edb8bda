#include "batch/pbs/pbs.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <cctype>

#include "batch/commands.h"
#include "packrun/base/files.h"
#include "packrun/base/log.h"
#include "packrun/base/ranges.h"
#include "packrun/base/text.h"

namespace packrun::batch::pbs {
namespace {

/// Leaves out what only says that a job is gone.
std::string real_complaint(const CommandResult& result) {
  return complaint(result, {"Unknown Job Id", "Job has finished", "nonexistent job id", "state of job"});
}

class Pbs final : public BatchSystem {
 public:
  Pbs(Flavor flavor, Environment environment) : flavor_(flavor), environment_(std::move(environment)) {}

  Allocation allocation() const override {
    const auto answer = qstat({"-f", variable("PBS_JOBID")});
    if (!answer.succeeded()) {
      log::warning("going by the PBS_ variables alone, since qstat failed: " + complaint(answer));
    }
    JobSources sources{.job = first_job(answer),
                       .node_file = read_file(variable("PBS_NODEFILE")).value_or(""),
                       .gpu_file = read_file(variable("PBS_GPUFILE")).value_or("")};
    if (struct stat status{}; stat(variable("PBS_NODEFILE").c_str(), &status) == 0) {
      sources.age = wall_now() - WallTime{std::chrono::seconds{status.st_mtime}};
    }
    return allocation_from(flavor_, environment_, sources, steady_wall_now());
  }

  std::optional<Duration> time_left(const std::string& id) const override {
    const auto job = first_job(qstat({"-f", id}));
    return job ? pbs::time_left(*job, steady_wall_now()) : std::nullopt;
  }

  Liveness liveness_of(const JobIdentity& asked) const override {
    // An id names its server, so qstat asks the right one.
    const auto answer = qstat({"-f", asked.id});
    const auto job = first_job(answer);
    if (!job) {
      const bool is_forgotten = asked.is_own_user && !answer.succeeded() && real_complaint(answer).empty();
      return is_forgotten ? Liveness::gone : Liveness::unknown;
    }
    const QueueState state = queue_entry(*job).state;
    if (state == QueueState::gone || state == QueueState::queued) return Liveness::gone;
    // A run that could not reach qstat knows no restart count, so only a job's own later start relies on it.
    if (asked.id == variable("PBS_JOBID") &&
        allocation_from(flavor_, environment_, {.job = job}, wall_now()).restarts > asked.restarts)
      return Liveness::gone;
    if (contains_any(job->attribute("job_state"), {"S", "U"})) return Liveness::suspended;
    return state == QueueState::running ? Liveness::alive : Liveness::unknown;
  }

  JobEnd end_of(const std::string& id) const override {
    auto job = first_job(qstat({"-f", id}));
    // In Torque -x means XML, and its finished jobs say nothing of who ended them.
    if (!job && flavor_ == Flavor::pro) job = first_job(qstat({"-x", "-f", id}));
    const std::string comment = job ? job->attribute("comment") : "";
    if (contains_any(comment, {"by Scheduler@", "preempt"})) return JobEnd::preempted;
    return contains(comment, "terminated by") ? JobEnd::cancelled : JobEnd::other;
  }

  std::optional<ResubmitRequest> resubmission(const std::string&) const override {
    const auto own = enclosing_job(environment_);
    const auto job = own ? first_job(qstat({"-f", own->id})) : std::nullopt;
    if (!job) return std::nullopt;
    // The arguments are shown with only spaces between them, and the script comes last.
    const std::string line = queue_entry(*job).command;
    const auto arguments = words(line);
    ResubmitRequest resubmission{.request = {.folder = variable("PBS_O_WORKDIR")}};
    auto& options = resubmission.request.options;
    for (const auto word : arguments) {
      const std::string_view rest = word.data();
      if (const auto text = read_file(resolve_path(resubmission.request.folder, rest))) {
        resubmission.text = *text;
        return resubmission;
      }
      if (word.starts_with("depend=") && !options.empty()) {
        options.pop_back();
      } else if (word != "-h" && !word.starts_with("-Wdepend=")) {
        options.emplace_back(word);
      }
    }
    return std::nullopt;
  }

  std::optional<std::vector<QueueEntry>> list(const std::vector<std::string>& ids) const override {
    const auto answer = qstat(Words{"-f"} + ids);
    if (!real_complaint(answer).empty()) return std::nullopt;
    std::vector<QueueEntry> entries;
    for (const auto& job : parse_jobs(answer.output)) {
      if (auto entry = queue_entry(job); entry.state != QueueState::gone) entries.push_back(std::move(entry));
    }
    return entries;
  }

  SubmitAnswer submit(const SubmitRequest& request) const override {
    Words command = Words{"qsub"} + request.options;
    if (!request.after.empty()) {
      const bool arrays = flavor_ == Flavor::torque && contains(request.after, "[]");
      command.emplace_back("-W");
      command.push_back(fmt::format("depend={}{}:{}", request.drop_on_success ? "afternotok" : "afterany",
                                    arrays ? "array" : "", request.after));
    }
    command.push_back(request.script);
    const auto answer = run_command(command, outside_the_job(environment_), kChangeTimeout, request.folder);
    if (!answer.succeeded()) return {.message = complaint(answer)};
    const auto id = trim(split(trim(answer.output), '\n').back());
    if (id.empty() || std::isdigit(static_cast<unsigned char>(id.front())) == 0) {
      return {.message = "qsub printed no job id: " + printable(trim(answer.output + answer.errors))};
    }
    return {std::string(id), std::string(trim(answer.errors))};
  }

  std::string cancel(const std::vector<std::string>& ids) const override {
    return real_complaint(run_command(Words{"qdel"} + ids, environment_, kChangeTimeout));
  }

  std::unique_ptr<ScriptDialect> dialect() const override { return make_dialect(flavor_); }

  void find_launch_tools(LaunchTools& tools) const override {
    tools.remote_shell =
        find_program(flavor_ == Flavor::torque ? "pbsdsh" : "pbs_tmrsh", environment_).value_or("");
  }

  std::vector<LaunchLine> launch_lines(const Allocation& allocation, const LaunchTools& tools,
                                       const LaunchOptions& options) const override {
    std::vector<LaunchLine> lines;
    const auto add = [&](MpiexecRoute route) {
      lines.push_back(mpiexec_line(route, allocation, tools, options, environment_));
    };
    // pbs_tmrsh works whether or not MPI was built for PBS, so it comes first.
    if (!tools.remote_shell.empty() && flavor_ == Flavor::pro) add(MpiexecRoute::remote_shell);
    add(MpiexecRoute::scheduler);
    if (!tools.remote_shell.empty() && flavor_ == Flavor::torque) add(MpiexecRoute::remote_shell);
    add(MpiexecRoute::ssh);
    return lines;
  }

 private:
  std::string variable(std::string_view name) const { return value_of(environment_, name); }

  CommandResult qstat(std::vector<std::string> arguments) const {
    Environment environment = environment_;
    environment["TZ"] = "UTC";  // It prints times with no zone.
    arguments.insert(arguments.begin(), "qstat");
    return run_command(arguments, environment, kQueryTimeout);
  }

  static std::optional<QstatJob> first_job(const CommandResult& answer) {
    auto jobs = parse_jobs(answer.output);
    return jobs.empty() ? std::nullopt : std::optional(std::move(jobs.front()));
  }

  Flavor flavor_;
  Environment environment_;
};

std::unique_ptr<BatchSystem> make(const std::string& name, const Environment& environment) {
  for (const Flavor flavor : {Flavor::pro, Flavor::torque}) {
    if (name == name_of(flavor)) return std::make_unique<Pbs>(flavor, environment);
  }
  return nullptr;
}

std::optional<EnclosingJob> job_in(const Environment& environment) {
  std::string id = value_of(environment, "PBS_JOBID");
  if (id.empty()) return std::nullopt;
  const auto open = id.find('[');
  const auto close = id.find(']');
  const bool in_array = open < close && close != std::string::npos;
  if (in_array) id.erase(open + 1, close - open - 1);
  const bool torque = environment.contains("PBS_VNODENUM") || environment.contains("PBS_NUM_PPN") ||
                      contains(value_of(environment, "PBS_VERSION"), "TORQUE");
  return EnclosingJob{name_of(torque ? Flavor::torque : Flavor::pro), id, in_array, id};
}

std::optional<std::string> installed(const Environment& environment) {
  const auto version = run_command({"qstat", "--version"}, environment, kQueryTimeout);
  if (contains(version.output, "pbs_version")) return name_of(Flavor::pro);
  if (contains_any(version.errors + version.output, {"Version:", "version:"})) return name_of(Flavor::torque);
  return std::nullopt;
}

}  // namespace

RegistryRow registry_row() {
  return {.make = make,
          .enclosing_job = job_in,
          .installed = installed,
          .job_variables = {"PBS_"},
          .site_variables = {"PBS_CONF_FILE", "PBS_DEFAULT", "PBS_SERVER", "PBS_EXEC", "PBS_HOME"},
          .node_variables = {"PBS_NODENUM", "PBS_VNODENUM", "PBS_TASKNUM", "PBS_MOMPORT", "PBS_JOBCOOKIE",
                             "PBS_GPUFILE"}};
}

}  // namespace packrun::batch::pbs
