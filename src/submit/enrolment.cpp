#include "submit/enrolment.h"

#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "packrun/base/log.h"
#include "packrun/base/text.h"

namespace packrun::submit {
namespace {

/// `NUMBER-RANDOM.TICKET`
std::optional<Enrolment> find_by_flag(const std::string& state_folder, const std::string& flag) {
  const auto halves = split(flag, '.');
  const auto number = parse_integer(split(halves.front(), '-').front());
  const auto ticket = parse_integer(halves.back());
  if (halves.size() != 2 || !number || !ticket || *number < 1 || *ticket < 0) {
    throw UserError(fmt::format("--submission '{}' is not one that packrun wrote", printable(flag)),
                    "leave it out; only the scripts of `submit` and `scale` need it");
  }
  SubmissionLog ledger(state_folder, static_cast<std::uint32_t>(*number));
  // A job can start sooner than a network file system shows what the login node wrote.
  const Instant deadline = monotonic_now() + std::chrono::seconds{15};
  for (ledger.refresh(); monotonic_now() < deadline; ledger.refresh()) {
    const Submission& submission = ledger.submission();
    if (!submission.id.empty() && submission.id != halves.front()) break;
    if (*ticket < std::ssize(submission.tickets)) return Enrolment{ledger, static_cast<JobNumber>(*ticket)};
    std::this_thread::sleep_for(std::chrono::milliseconds{200});
  }
  return std::nullopt;
}

/// The user's own script cannot carry a ticket, so it goes by its id.
std::optional<JobNumber> find_by_id(const Submission& submission, const batch::EnclosingJob& job,
                                    const Environment& environment) {
  const auto is_own = [&](const JobRecord& ticket) { return submission.shapes[ticket.shape].own_script; };
  bool unnamed = false;
  for (const JobRecord& ticket : submission.tickets) {
    if (is_own(ticket) && ticket.stage != JobStage::gone && batch::same_job(ticket.id, job.id))
      return ticket.number;
    unnamed |= is_own(ticket) && ticket.id.empty();
  }
  if (!unnamed) return std::nullopt;
  const QueueView queue{.entries = batch::batch_system(job.scheduler, environment)
                                       ->list({job.id})
                                       .value_or(std::vector<batch::QueueEntry>{})};
  for (const JobRecord& ticket : submission.tickets) {
    const batch::QueueEntry* entry = ticket.id.empty() ? queue.find(submission, ticket) : nullptr;
    if (entry != nullptr && batch::same_job(entry->id, job.id)) return ticket.number;
  }
  return std::nullopt;
}

JobNumber add_chain(Submission& submission, const SubmittedShape& plan, const std::string& job) {
  // Another element of the same array may have come first.
  for (const JobRecord& ticket : submission.tickets) {
    if (ticket.stage != JobStage::gone && batch::same_job(ticket.id, job)) return ticket.number;
  }
  auto& shapes = submission.shapes;
  auto same = std::find_if(shapes.begin(), shapes.end(), [&](const SubmittedShape& shape) {
    return shape.script == plan.script && shape.options == plan.options && shape.arguments == plan.arguments;
  });
  if (same == shapes.end()) {
    same = shapes.insert(same, plan);
  } else {
    ++same->most;
  }
  const JobNumber number =
      chains::start(submission, static_cast<std::uint32_t>(same - shapes.begin()), Submitter::stamp());
  submission.tickets[number].id = job;
  submission.tickets[number].stage = JobStage::started;
  return number;
}

/// Jobs that have yet to start give way to the newer workflow.
void supersede(Submitter& clerk) {
  for (const JobNumber head : chain_heads(clerk.submission())) {
    const JobRecord& ticket = clerk.submission().tickets[head];
    if (ticket.stage != JobStage::started) continue;
    throw UserError(fmt::format("job {} is running another version of this workflow", ticket.id),
                    "wait for it, or stop it with `packrun cancel`");
  }
  log::warning("cancelling the jobs that were queued for another version of this workflow");
  clerk.update(
      [](Submission& submission) { chains::close(submission, "a newer submission has taken over"); });
  clerk.recall();
}

}  // namespace

std::optional<Enrolment> find_enrolment(const std::string& state_folder, const JobRole& role,
                                        const Environment& environment) {
  if (!role.submission.empty()) return find_by_flag(state_folder, role.submission);
  const auto job = batch::enclosing_job(environment);
  if (!role.resubmit || !job) return std::nullopt;
  for (auto number = latest_submission_log(state_folder).number(); number > 0; --number) {
    SubmissionLog ledger(state_folder, number);
    ledger.refresh();
    if (const auto ticket = find_by_id(ledger.submission(), *job, environment))
      return Enrolment{ledger, *ticket};
  }
  return std::nullopt;
}

std::optional<JobNumber> enrol(Submitter& clerk, const workflow::Workflow& workflow, SubmittedShape plan,
                               const Environment& environment) {
  const auto job = batch::enclosing_job(environment);
  if (!job) return std::nullopt;
  const std::string own_id = lookup(environment, "SLURM_JOB_ID").value_or(job->id);
  const auto recipe = batch::batch_system(job->scheduler, environment)->recipe(own_id);
  if (!recipe) return std::nullopt;
  plan.script = clerk.store(recipe->text);
  plan.own_script = true;
  plan.folder = recipe->request.folder;
  plan.options = recipe->request.options;
  plan.arguments = recipe->request.arguments;
  const std::string text = clerk.store(workflow.text);
  for (JobNumber ticket = 0;;) {
    clerk.reconcile();
    const Submission& last = clerk.submission();
    const bool live = !chain_heads(last).empty();
    if (live && last.workflow == text && last.overrides == workflow.env && last.scheduler == job->scheduler) {
      clerk.update([&](Submission& submission) { ticket = add_chain(submission, plan, job->id); });
      return ticket;
    }
    if (live) supersede(clerk);
    Submission fresh{.scheduler = job->scheduler, .workflow = text, .overrides = workflow.env};
    ticket = add_chain(fresh, plan, job->id);
    if (clerk.open(std::move(fresh))) return ticket;
  }
}

}  // namespace packrun::submit
