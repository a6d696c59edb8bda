#include <fmt/core.h>
#include <sys/stat.h>

#include <cctype>

#include "batch/pbs/pbs_output.h"
#include "batch/systems.h"
#include "packrun/base/files.h"
#include "packrun/base/log.h"
#include "packrun/base/text.h"

namespace packrun::batch {
namespace {

/// Leaves out what only says that a job is gone.
std::string real_complaint(const CommandResult& result) {
  return complaint(result, {"Unknown Job Id", "Job has finished", "nonexistent job id", "state of job"});
}

class Pbs final : public BatchSystem {
 public:
  Pbs(std::string dialect, Environment environment)
      : dialect_(std::move(dialect)), environment_(std::move(environment)) {}

  Allocation allocation() const override {
    const auto answer = qstat({"-f", variable("PBS_JOBID")});
    if (!answer.succeeded()) {
      log::warning("going by the PBS_ variables alone, since qstat failed: " + complaint(answer));
    }
    pbs::JobSources sources{.job = first_job(answer),
                            .node_file = read_file(variable("PBS_NODEFILE")).value_or(""),
                            .gpu_file = read_file(variable("PBS_GPUFILE")).value_or("")};
    if (struct stat status{}; stat(variable("PBS_NODEFILE").c_str(), &status) == 0) {
      sources.age = wall_now() - WallTime{std::chrono::seconds{status.st_mtime}};
    }
    return pbs::allocation_from(dialect_, environment_, sources, wall_now());
  }

  std::optional<Duration> time_left(const std::string& id) const override {
    const auto job = first_job(qstat({"-f", id}));
    return job ? pbs::time_left(*job, wall_now()) : std::nullopt;
  }

  bool is_over(const std::string& id, std::uint32_t restarts) const override {
    const auto answer = qstat({"-f", id});
    const auto job = first_job(answer);
    if (!job) return !answer.succeeded() && real_complaint(answer).empty();
    const QueueState state = pbs::queue_entry(*job).state;
    if (state == QueueState::gone || state == QueueState::queued) return true;
    // A run that could not reach qstat knows no restart count, so only a job's own later start relies on it.
    return id == variable("PBS_JOBID") &&
           pbs::allocation_from(dialect_, environment_, {.job = job}, wall_now()).restarts > restarts;
  }

  JobEnd end_of(const std::string& id) const override {
    auto job = first_job(qstat({"-f", id}));
    // In Torque -x means XML, and its finished jobs say nothing of who ended them.
    if (!job && dialect_ == "pbs") job = first_job(qstat({"-x", "-f", id}));
    const std::string comment = job ? job->attribute("comment") : "";
    if (mentions(comment, {"by Scheduler@", "preempt"})) return JobEnd::preempted;
    return mentions(comment, {"terminated by"}) ? JobEnd::cancelled : JobEnd::other;
  }

  std::optional<ResubmitRequest> resubmission(const std::string&) const override {
    const auto own = enclosing_job(environment_);
    const auto job = own ? first_job(qstat({"-f", own->id})) : std::nullopt;
    if (!job) return std::nullopt;
    // The arguments are shown with only spaces between them, and the script comes last.
    const std::string line = pbs::queue_entry(*job).command;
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
    std::vector<std::string> arguments{"-f"};
    arguments.insert(arguments.end(), ids.begin(), ids.end());
    const auto answer = qstat(arguments);
    if (!real_complaint(answer).empty()) return std::nullopt;
    std::vector<QueueEntry> entries;
    for (const auto& job : pbs::parse_jobs(answer.output)) {
      if (auto entry = pbs::queue_entry(job); entry.state != QueueState::gone)
        entries.push_back(std::move(entry));
    }
    return entries;
  }

  SubmitAnswer submit(const SubmitRequest& request) const override {
    std::vector<std::string> command{"qsub"};
    command.insert(command.end(), request.options.begin(), request.options.end());
    if (!request.after.empty()) {
      const bool arrays = dialect_ == "torque" && mentions(request.after, {"[]"});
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
    std::vector<std::string> command{"qdel"};
    command.insert(command.end(), ids.begin(), ids.end());
    return real_complaint(run_command(command, environment_, kChangeTimeout));
  }

 private:
  std::string variable(std::string_view name) const { return lookup(environment_, name).value_or(""); }

  CommandResult qstat(std::vector<std::string> arguments) const {
    Environment environment = environment_;
    environment["TZ"] = "UTC";  // It prints times with no zone.
    arguments.insert(arguments.begin(), "qstat");
    return run_command(arguments, environment, kQueryTimeout);
  }

  static std::optional<pbs::QstatJob> first_job(const CommandResult& answer) {
    auto jobs = pbs::parse_jobs(answer.output);
    return jobs.empty() ? std::nullopt : std::optional(std::move(jobs.front()));
  }

  std::string dialect_;
  Environment environment_;
};

}  // namespace

std::unique_ptr<BatchSystem> make_pbs(const std::string& dialect, const Environment& environment) {
  return std::make_unique<Pbs>(dialect, environment);
}

}  // namespace packrun::batch
