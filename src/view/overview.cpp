#include "view/overview.h"

#include <algorithm>
#include <array>

#include "packrun/base/text.h"
#include "view/figures.h"

namespace packrun::view {
namespace {

/// A figure from the run's last pulse, less the time that has passed since.
std::optional<Duration> counted_down(std::optional<Duration> figure, Duration since) {
  if (!figure) return std::nullopt;
  return std::max(*figure - std::max(since, Duration{}), Duration{});
}

JobProgress progress_of(const Snapshot& snapshot, const store::RunHistory& run, bool live) {
  JobProgress job{.job = run.started.owner.job, .shape = shape_of(run), .run = &run};
  job.elapsed = std::max((live ? snapshot.now : last_seen(run)) - run.started.at, Duration{});
  if (live) {
    job.phase = run.planned ? Phase::running : Phase::starting;
    if (run.heartbeat)
      job.time_left = counted_down(run.heartbeat->time_left, snapshot.now - run.heartbeat->at);
    const Duration silence = snapshot.now - last_seen(run);
    if (run.planned && silence > run.started.lease) job.reason = "silent for " + to_string(silence);
  } else if (run.ended) {
    const ExitStatus status = run.ended->status;
    job.phase = status == ExitStatus::ok       ? Phase::done
                : status == ExitStatus::failed ? Phase::failed
                                               : Phase::stopped;
    job.reason = run.ended->reason;
  } else {
    job.phase = Phase::stopped;
    job.reason = "it died: killed, or its node was lost";
  }
  return job;
}

void add_nodes(std::vector<NodeProgress>& nodes, const store::RunHistory& run) {
  const std::size_t first = nodes.size();
  for (const auto& info : run.nodes) nodes.push_back({.info = &info, .job = run.started.owner.job});
  if (run.heartbeat) {
    for (const auto& load : run.heartbeat->loads) {
      if (load.node < run.nodes.size()) nodes[first + load.node].load = load;
    }
  }
  for (const auto& left : run.nodes_left) {
    if (left.node < run.nodes.size()) nodes[first + left.node].left = left.reason;
  }
}

std::string why_queued(const submit::SubmittedJob& job) {
  if (job.state == batch::QueueState::unknown) return "or gone: the scheduler does not answer";
  if (job.state == batch::QueueState::running) return "";
  return job.successor ? "to carry on after the job before it" : job.reason;
}

void add_jobs(Overview& overview, const Snapshot& snapshot) {
  const auto& runs = snapshot.history.runs;
  for (std::size_t index = 0; index < runs.size(); ++index) {
    const store::RunHistory& run = runs[index];
    overview.jobs.push_back(progress_of(snapshot, run, snapshot.live[index]));
    if (!snapshot.live[index]) continue;
    add_nodes(overview.nodes, run);
    if (run.heartbeat)
      overview.eta =
          std::max(overview.eta, counted_down(run.heartbeat->eta, snapshot.now - run.heartbeat->at));
  }
  std::stable_sort(overview.jobs.begin(), overview.jobs.end(),
                   [](const JobProgress& a, const JobProgress& b) {
                     return a.run->started.generation != b.run->started.generation
                                ? a.run->started.generation < b.run->started.generation
                                : a.run->started.at < b.run->started.at;
                   });
  for (const submit::SubmittedJob& job : snapshot.queue.jobs) {
    overview.jobs.push_back(
        {.job = job.id,
         .shape = shape_name(job.shape),
         .phase = job.state == batch::QueueState::running ? Phase::starting : Phase::queued,
         .reason = why_queued(job)});
  }
}

Phase phase_of(const Overview& overview) {
  for (const Phase phase : {Phase::running, Phase::starting, Phase::queued}) {
    const auto has_it = [&](const JobProgress& job) { return job.phase == phase; };
    if (std::any_of(overview.jobs.begin(), overview.jobs.end(), has_it)) return phase;
  }
  if (overview.jobs.empty()) return Phase::not_started;
  // A run that died while it listed the tasks, or before it read a set, has work that no count shows.
  const Counts& counts = overview.counts;
  const bool unlisted = std::any_of(overview.steps.begin(), overview.steps.end(),
                                    [](const StepProgress& step) { return step.counts.total() == 0; });
  if (counts.pending > 0 || (unlisted && overview.jobs.back().phase == Phase::stopped)) return Phase::stopped;
  return counts.failed + counts.blocked > 0 ? Phase::failed : Phase::done;
}

/// Without these, resuming would redo the done tasks with other values.
std::string set_flags(const store::RunHistory& run) {
  std::vector<std::string> flags;
  for (const auto& [name, value] : run.started.overrides) {
    flags.push_back("--set " + shell_quote(std::string(name).append("=").append(value)));
  }
  return join(flags, " ");
}

std::vector<Suggestion> suggest(const Snapshot& snapshot, const Overview& overview) {
  std::vector<Suggestion> next;
  if (!overview.failures.empty()) {
    const std::string task = shell_quote(overview.failures.front().examples.front().name());
    next.push_back({snapshot.command("why", task), "see why it failed"});
  }
  const store::RunHistory* last = defining_run(snapshot.history);
  const bool submitted = last != nullptr && !last->started.submission.empty();
  const bool own_script = last != nullptr && !submitted && !last->started.owner.job.empty();
  const std::string again =
      snapshot.command(submitted ? "submit" : "run", last != nullptr ? set_flags(*last) : "");
  const std::string where = own_script ? ", in a new job" : "";
  switch (overview.phase) {
    case Phase::not_started:
      next.push_back({again, "start"});
      break;
    case Phase::queued:
    case Phase::starting:
    case Phase::running:
      next.push_back({snapshot.command("status", "--watch"), "follow it"});
      break;
    case Phase::stopped:
      next.push_back({again, "resume" + where});
      break;
    case Phase::failed:
      next.push_back({again, "retry the failed tasks" + where});
      break;
    case Phase::done:
      next.push_back({snapshot.command("report"), "see what to ask for next time"});
      break;
  }
  return next;
}

}  // namespace

std::string_view name_of(Phase phase) {
  constexpr std::array<std::string_view, 7> names{"not started", "queued", "starting", "running",
                                                  "stopped",     "failed", "done"};
  return names[index_of(phase)];
}

std::string_view describe(graph::PendingReason wait) {
  constexpr std::array<std::string_view, 8> phrases{"its turn",
                                                    "CPUs",
                                                    "memory",
                                                    "a GPU",
                                                    "a counter",
                                                    "its stagger",
                                                    "a job with more time left",
                                                    "a job of another shape"};
  return phrases[index_of(wait) < phrases.size() ? index_of(wait) : 0];
}

std::optional<record::PendingStep> wait_of(const Snapshot& snapshot, std::string_view step) {
  std::optional<record::PendingStep> found;
  for (std::size_t index = 0; index < snapshot.live.size(); ++index) {
    const store::RunHistory& run = snapshot.history.runs[index];
    if (!snapshot.live[index] || !run.heartbeat) continue;
    for (const auto& wait : run.heartbeat->pending) {
      const auto& steps = run.started.steps;
      if (wait.reason == graph::PendingReason::none || wait.step >= steps.size() ||
          steps[wait.step].name != step)
        continue;
      // The job that can run the step knows better than one that leaves it to others.
      if (!found || wait.reason < found->reason) found = wait;
    }
  }
  return found;
}

Overview overview_of(const Snapshot& snapshot) {
  Overview overview;
  if (const store::RunHistory* run = defining_run(snapshot.history))
    overview.name = run->started.workflow_name;
  for (const StepView& step : steps_of(snapshot.history)) {
    StepProgress progress{.name = step.record->name};
    for_each_task(snapshot, step, [&](const TaskView& task) { progress.counts.add(task.state); });
    if (step.record->is_expansion && progress.counts.total() == 0) continue;
    if (progress.counts.pending > 0) progress.wait = wait_of(snapshot, progress.name);
    overview.counts += progress.counts;
    overview.steps.push_back(std::move(progress));
  }
  add_jobs(overview, snapshot);
  overview.phase = phase_of(overview);
  if (overview.counts.failed > 0) overview.failures = group_failures(snapshot);
  overview.next = suggest(snapshot, overview);
  return overview;
}

}  // namespace packrun::view
