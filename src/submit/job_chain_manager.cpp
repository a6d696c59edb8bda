#include "packrun/submit/job_chain_manager.h"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>
#include <numeric>

#include "packrun/base/log.h"
#include "packrun/base/text.h"
#include "packrun/store/state_folder.h"
#include "packrun/submit/scaling.h"
#include "packrun/submit/shapes.h"
#include "submit/enrolment.h"

namespace packrun::submit {
namespace {

constexpr Duration kFirstRetry = std::chrono::seconds{30};

void offer(JobAssignment& duties, std::size_t step, const Resources& node) {
  if (step < duties.scope.elsewhere.size()) duties.scope.elsewhere[step].push_back(room_in(node));
}

/// A run has no use for most of what can be wrong with them.
std::vector<JobShape> shapes_if_sound(const workflow::Workflow& workflow) {
  try {
    return job_shapes(workflow, demands_of(workflow), {});
  } catch (const UserError& error) {
    log::warning(fmt::format("going without the workflow's job shapes: {}", error.what()));
    return {};
  }
}

}  // namespace

std::optional<std::string> submitted_text(const std::string& state_folder, const JobRole& role,
                                          const Environment& environment) {
  const auto found = find_enrolment(state_folder, role, environment);
  return found ? found->ledger.stored_text(found->ledger.submission().workflow) : std::nullopt;
}

struct JobChainManager::Impl {
  const workflow::Workflow& workflow;
  std::string state_folder;
  JobRole role;
  std::optional<batch::Allocation> allocation;
  Environment environment;

  std::mutex mutex;
  std::optional<Submitter> clerk;  // Only while this job has a ticket.
  JobNumber ticket = 0;
  bool in_array = false;
  Instant began;
  Instant next_try;  // After a refusal by the scheduler.
  Duration retry = kFirstRetry;
  bool may_cancel = true;
  bool has_complained = false;
  bool is_leaving = false;

  const JobRecord& own() const { return clerk->submission().tickets[ticket]; }

  JobAssignment begin() {
    const auto count = workflow.steps.size();
    JobAssignment duties{.scope = {.steps = std::vector<bool>(count, role.shape.empty()),
                                   .elsewhere = std::vector<std::vector<Resources>>(count)}};
    if (!role.shape.empty()) {
      for (const StepId step : steps_of_shape(workflow, role.shape))
        duties.scope.steps[index_of(step)] = true;
    }
    const auto job = batch::enclosing_job(environment);
    if (role.resubmit && !role.submission.empty())
      throw UserError("--resubmit and --submission do not go together", "leave out --resubmit");
    if ((role.resubmit || !role.submission.empty()) && !(job && allocation)) {
      throw UserError(
          fmt::format("{} works only inside a batch job", role.resubmit ? "--resubmit" : "--submission"),
          "put this line in a job script, or use `packrun submit`");
    }
    const bool needs_shapes =
        role.submission.empty() && allocation && (role.resubmit || !workflow.jobs.empty());
    const auto shapes = needs_shapes ? shapes_if_sound(workflow) : std::vector<JobShape>{};
    for (const JobShape& shape : shapes) {
      if (shape.name == role.shape || (role.shape.empty() && shape.name == kDefaultShape)) continue;
      for (const StepId step : shape.steps) offer(duties, index_of(step), shape.request.node);
    }
    if (job && allocation && (role.resubmit || !role.submission.empty())) join_chain(*job, shapes, duties);
    return duties;
  }

  void join_chain(const batch::EnclosingJob& job, const std::vector<JobShape>& shapes,
                  JobAssignment& duties) {
    if (auto found = find_enrolment(state_folder, role, environment)) {
      clerk.emplace(state_folder, std::move(found->ledger), environment);
      ticket = found->ticket;
    } else if (!role.resubmit) {
      duties.refusal = fmt::format("{} no longer has the submission that it belongs to", state_folder);
      return;
    } else if (!start_chain(shapes, duties)) {
      return;
    }
    in_array = job.in_array;
    began = monotonic_now();
    chains::Arrival arrival{.ticket = ticket, .id = job.id, .run = allocation->job, .now = wall_now()};
    if (own().open() && !own().first() && own().runs.empty())
      arrival.predecessor = outcome_of(own().after, true);
    clerk->update([&](Submission& submission) { duties.refusal = chains::admit(submission, arrival); });
    if (duties.refusal) {
      guarded([&] { recall(); });
      clerk.reset();
      return;
    }
    const Submission& submission = clerk->submission();
    duties.submission = submission.id;
    for (std::uint32_t shape = 0; shape < submission.shapes.size(); ++shape) {
      if (shape == own().shape) continue;
      for (const auto step : submission.shapes[shape].steps)
        offer(duties, step, submission.shapes[shape].node);
    }
    guarded([&] { act([&](Submission& now) { chains::add_successor(now, ticket, Submitter::stamp()); }); });
  }

  bool start_chain(const std::vector<JobShape>& shapes, const JobAssignment& duties) {
    SubmittedShape plan{.name = role.shape.empty() ? kDefaultShape : role.shape,
                        .nodes = std::max(static_cast<int>(allocation->nodes.size()), 1),
                        .time_limit = allocation->time_limit.value_or(Duration{}),
                        .max_resubmits = shapes.empty() ? kDefaultResubmits : shapes.front().max_resubmits};
    for (const JobShape& shape : shapes) {
      if (shape.name == plan.name) plan.max_resubmits = shape.max_resubmits;
    }
    for (std::uint32_t step = 0; step < duties.scope.steps.size(); ++step) {
      if (duties.scope.steps[step]) plan.steps.push_back(step);
    }
    for (const Grant& grant : allocation->nodes) {
      plan.node = {std::max(plan.node.cpus, grant.cpus.value_or(1)),
                   std::max(plan.node.memory, grant.memory.value_or(Bytes{})),
                   std::max(plan.node.gpus, grant.gpus.value_or(0))};
    }
    clerk.emplace(state_folder, latest_submission_log(state_folder), environment);
    const auto enrolled = enrol(*clerk, workflow, std::move(plan), environment);
    if (!enrolled) {
      log::warning(
          "no job will follow this one: --resubmit cannot find its script. Submit the script as a file, or "
          "use `packrun submit`");
      clerk.reset();
    }
    ticket = enrolled.value_or(0);
    return enrolled.has_value();
  }

  /// Reading the history may take seconds, so it is done only where the answer matters.
  JobProgress progress_of(JobNumber number) const {
    const auto jobs = chains::jobs_with_progress(store::load_history(*store::real_disk(state_folder)));
    return chains::progress_of(clerk->submission().tickets[number], jobs);
  }

  chains::Outcome outcome_of(JobNumber number, bool with_progress) {
    return {.progress = with_progress ? progress_of(number) : JobProgress::unknown,
            .end = clerk->system().end_of(clerk->submission().tickets[number].id)};
  }

  template <class Work>
  void guarded(const Work& work) {
    try {
      work();
    } catch (const std::runtime_error& error) {
      if (!std::exchange(has_complained, true))
        log::warning(fmt::format("cannot look after the other jobs: {}", error.what()));
    }
  }

  void recall() {
    const std::string complaint = may_cancel ? clerk->recall() : "";
    if (complaint.empty()) return;
    may_cancel = false;
    log::info(fmt::format("This job cannot cancel queued jobs, so any that start will end at once ({})",
                          split(complaint, '\n').front()));
  }

  /// Submits what `decide` reserves.
  void submit(const std::function<void(Submission&)>& decide) {
    clerk->update(decide);
    const Submitter::Sent sent = clerk->send(true);
    const Submission& submission = clerk->submission();
    for (const JobNumber number : sent.accepted) {
      const JobRecord& job = submission.tickets[number];
      log::info(job.first() ? fmt::format("Submitted job {} ({}), since there is work for it", job.id,
                                          submission.shapes[job.shape].name)
                            : fmt::format("Queued job {} to follow this one", job.id));
    }
    if (!sent.refusal) return;
    if (retry == kFirstRetry) {
      const bool covered = !chains::successors(submission, ticket).empty();
      log::warning(
          fmt::format("the scheduler refused {}: {}\n  {}", sent.refusal->script, sent.refusal->message,
                      covered ? "the jobs that are queued already will carry on"
                              : "where jobs may not submit, use `packrun submit` with `queue_ahead`"));
    }
    next_try = monotonic_now() + retry;
    retry = std::min<Duration>(2 * retry, std::chrono::hours{1});
  }

  void act(const std::function<void(Submission&)>& decide) {
    submit(decide);
    clerk->update([&](Submission& submission) { chains::drop_stand_ins(submission, ticket); });
    recall();
  }

  std::vector<Resources> own_nodes() const {
    const Resources& asked = clerk->submission().shapes[own().shape].node;
    std::vector<Resources> nodes;
    nodes.reserve(allocation->nodes.size());
    for (const Grant& grant : allocation->nodes) {
      nodes.push_back(room_in({grant.cpus.value_or(asked.cpus), grant.memory.value_or(asked.memory),
                               grant.gpus.value_or(asked.gpus)}));
    }
    return nodes;
  }

  void tend(const graph::Backlog& backlog) {
    const scaling::Outlook outlook{workflow, backlog, own_nodes(), monotonic_now() - began};
    const bool may_submit = monotonic_now() >= next_try;
    act([&](Submission& submission) {
      if (!may_submit) return;
      const chains::Stamp stamp = Submitter::stamp();
      chains::add_successor(submission, ticket, stamp);
      scaling::revive(submission, backlog, stamp);
      if (!in_array && submission.tickets[ticket].open())
        scaling::grow(submission, submission.tickets[ticket].shape, outlook, stamp);
    });
  }

  void stop_early(const graph::Backlog& backlog) {
    // The next array follows the whole of this one, and judges it then.
    if (in_array || own().withdrawn) return;
    const chains::Outcome outcome = outcome_of(ticket, chains::on_last_chance(clerk->submission(), ticket));
    clerk->reconcile();
    if (outcome.end != batch::JobEnd::cancelled) {
      act([&](Submission& submission) {
        chains::add_successor(submission, ticket, Submitter::stamp());
        scaling::revive(submission, backlog, Submitter::stamp());
      });
    }
    std::optional<std::string> cause;
    clerk->update([&](Submission& submission) { cause = chains::stop_early(submission, ticket, outcome); });
    recall();
    if (cause) {
      log::warning(fmt::format("no job follows this one: {}. To go on, submit again", *cause));
    } else {
      const auto next = chains::successors(clerk->submission(), ticket);
      log::info(
          fmt::format("Job {} is queued to follow this one", clerk->submission().tickets[next.front()].id));
    }
  }

  void leave(const graph::Backlog& backlog) {
    if (in_array) return;
    const JobProgress progress = progress_of(ticket);
    clerk->reconcile();
    std::vector<JobNumber> successors;
    bool needed = false;
    submit([&](Submission& submission) {
      successors = chains::successors(submission, ticket);
      chains::leave(submission, ticket, progress);
      scaling::revive(submission, backlog, Submitter::stamp());
      needed = !chain_heads(submission).empty();
    });
    // If the scheduler refused, what was queued ahead is all that there is to go on with.
    clerk->update([&](Submission& submission) {
      if (!needed || !submission.over.empty() || !chain_heads(submission).empty()) return;
      for (const JobNumber next : successors) submission.tickets[next].withdrawn = false;
    });
    recall();
    if (clerk->submission().over.empty() && chain_heads(clerk->submission()).empty()) {
      log::warning("work remains, and no job is queued for it. To go on, run `packrun submit`");
    }
  }

  void end(ExitStatus status, const graph::Backlog& backlog, bool left_to_others) {
    const auto remaining = std::accumulate(
        backlog.begin(), backlog.end(), std::int64_t{0},
        [](std::int64_t sum, const graph::StepBacklog& step) { return sum + step.remaining(); });
    const bool ran_out = status == ExitStatus::ok || status == ExitStatus::failed;
    // With work remaining, a failed run has reached `max_failures`.
    const bool finished = ran_out && (remaining == 0 || (status == ExitStatus::failed && !left_to_others));
    if (finished) {
      clerk->update([&](Submission& submission) {
        chains::close(submission,
                      status == ExitStatus::ok ? "the work is done" : "the work has ended, with failures");
      });
      recall();
    } else if (ran_out || left_to_others) {
      leave(backlog);
    } else {
      stop_early(backlog);
    }
  }
};

JobChainManager::JobChainManager(const workflow::Workflow& workflow, std::string state_folder, JobRole role,
                                 std::optional<batch::Allocation> allocation, Environment environment)
    : impl_(new Impl{workflow, std::move(state_folder), std::move(role), std::move(allocation),
                     std::move(environment)}) {}

JobChainManager::~JobChainManager() = default;

JobAssignment JobChainManager::begin() {
  const std::scoped_lock lock(impl_->mutex);
  JobAssignment duties = impl_->begin();
  if (duties.refusal) duties.refusal->insert(0, "Nothing to do in this job: ");
  return duties;
}

bool JobChainManager::update(const graph::Backlog& backlog) {
  const std::scoped_lock lock(impl_->mutex);
  if (!impl_->clerk) return false;
  impl_->guarded([&] { impl_->tend(backlog); });
  const bool leave = impl_->own().withdrawn;
  if (leave && !std::exchange(impl_->is_leaving, true)) {
    const std::string& over = impl_->clerk->submission().over;
    log::info("Starting no more tasks: " + (over.empty() ? "`packrun scale` asked for fewer jobs" : over));
  }
  return leave;
}

void JobChainManager::end(ExitStatus status, const graph::Backlog& backlog, bool left_to_others) {
  const std::scoped_lock lock(impl_->mutex);
  // begin() may have thrown before it found a ticket.
  if (!impl_->clerk || impl_->began == Instant{}) return;
  impl_->has_complained = false;
  impl_->guarded([&] { impl_->end(status, backlog, left_to_others); });
  impl_->clerk.reset();
}

}  // namespace packrun::submit
