#include "packrun/submit/chains.h"

#include <fmt/core.h>

#include <algorithm>

namespace packrun::submit::chains {
namespace {

JobNumber reserve(Submission& submission, std::uint32_t shape, std::optional<JobNumber> after,
                  const Stamp& stamp) {
  const auto number = static_cast<JobNumber>(submission.tickets.size());
  JobRecord ticket{.number = number,
                   .shape = shape,
                   .chain = number,
                   .after = after.value_or(number),
                   .submitter = stamp.process,
                   .reserved_at = stamp.now};
  if (after) {
    ticket.chain = submission.tickets[*after].chain;
    ticket.position = submission.tickets[*after].position + 1;
  }
  submission.tickets.push_back(std::move(ticket));
  return number;
}

std::uint32_t next_shape(const Submission& submission, std::uint32_t shape) {
  const auto count = static_cast<std::uint32_t>(submission.shapes.size());
  for (std::uint32_t step = 1; step < count; ++step) {
    if (submission.shapes[(shape + step) % count].most > 0) return (shape + step) % count;
  }
  return shape;
}

/// A job that was preempted, or that rightly found nothing to do, is not held against its chain.
bool counts(const JobRecord& ticket) { return ticket.end != batch::JobEnd::preempted && !ticket.left; }

/// The job that counts before this one, if it made no progress.
const JobRecord* idle_before(const Submission& submission, const JobRecord& ticket) {
  for (const JobRecord* before = &ticket; !before->first();) {
    before = &submission.tickets[before->after];
    if (before->progress != JobProgress::none) break;
    if (counts(*before)) return before;
  }
  return nullptr;
}

void record(JobRecord& ticket, const Outcome& outcome) {
  ticket.progress = outcome.progress;
  if (outcome.end != batch::JobEnd::other) ticket.end = outcome.end;
}

/// Why no job is to follow this one, which has ended.
std::optional<std::string> cause_to_end(const Submission& submission, const JobRecord& ticket) {
  if (ticket.end == batch::JobEnd::cancelled) return fmt::format("job {} was cancelled", ticket.id);
  const JobRecord* before = idle_before(submission, ticket);
  if (before == nullptr || ticket.progress != JobProgress::none || !counts(ticket)) return std::nullopt;
  return fmt::format("jobs {} and {} made no progress", before->id, ticket.id);
}

/// Its successor of the same shape, whether still queued or cancelled by the user.
const JobRecord* own_successor(const Submission& submission, const JobRecord& ticket) {
  for (const JobRecord& next : submission.tickets) {
    if (!next.first() && next.after == ticket.number && next.shape == ticket.shape && !next.withdrawn)
      return &next;
  }
  return nullptr;
}

void withdraw_successors(Submission& submission, JobNumber ticket) {
  for (const JobNumber next : successors(submission, ticket)) submission.tickets[next].withdrawn = true;
}

std::string why_no_successor(const Submission& submission, const JobRecord& ticket) {
  if (auto reason = last_allowed(submission, ticket)) return *reason;
  if (const JobRecord* next = own_successor(submission, ticket)) {
    return fmt::format("job {}, which was to follow job {}, was cancelled", next->id, ticket.id);
  }
  return fmt::format("job {} could not queue another", ticket.id);
}

}  // namespace

JobNumber start(Submission& submission, std::uint32_t shape, const Stamp& stamp) {
  return reserve(submission, shape, std::nullopt, stamp);
}

std::vector<JobNumber> successors(const Submission& submission, JobNumber ticket) {
  std::set<JobNumber> line{ticket};
  std::vector<JobNumber> found;
  for (const JobRecord& next : submission.tickets) {
    if (next.first() || !line.contains(next.after)) continue;
    line.insert(next.number);
    if (next.open()) found.push_back(next.number);
  }
  return found;
}

void queue_ahead(Submission& submission, JobNumber head, const Stamp& stamp) {
  const auto queued = successors(submission, head);
  const SubmittedShape shape = submission.shapes[submission.tickets[head].shape];
  JobNumber last = queued.empty() ? head : queued.back();
  for (auto count = std::ssize(queued);
       count < shape.queue_ahead && submission.tickets[last].position < shape.max_resubmits; ++count) {
    last = reserve(submission, next_shape(submission, submission.tickets[last].shape), last, stamp);
  }
}

void add_successor(Submission& submission, JobNumber ticket, const Stamp& stamp) {
  const JobRecord& own = submission.tickets[ticket];
  if (own.withdrawn || !own.why_last.empty() || last_allowed(submission, own)) return;
  if (own_successor(submission, own) == nullptr) reserve(submission, own.shape, ticket, stamp);
}

void drop_stand_ins(Submission& submission, JobNumber ticket) {
  const JobRecord* own = own_successor(submission, submission.tickets[ticket]);
  if (own == nullptr || own->stage != JobStage::queued) return;
  for (JobRecord& next : submission.tickets) {
    if (next.first() || next.after != ticket || next.shape == own->shape || !next.open()) continue;
    next.withdrawn = true;
    withdraw_successors(submission, next.number);
  }
}

std::set<std::string> jobs_with_progress(const store::History& history) {
  std::vector<bool> worked(history.runs.size());
  for (const store::AttemptRow& attempt : history.attempts) {
    if (worked[attempt.run]) continue;
    const auto& steps = history.runs[attempt.run].started.steps;
    worked[attempt.run] = attempt.ending == protocol::Ending::done ||
                          std::any_of(steps.begin(), steps.end(), [&](const store::StepRecord& step) {
                            return step.resumable && step.name == history.steps[attempt.step].name;
                          });
  }
  for (const store::StepHistory& step : history.steps) {
    for (const store::TaskRow& task : step.tasks) {
      if (task.state == store::TaskState::failed && task.last != store::kNone)
        worked[history.attempts[task.last].run] = true;
    }
  }
  std::set<std::string> jobs;
  for (std::size_t run = 0; run < worked.size(); ++run) {
    if (worked[run]) jobs.insert(history.runs[run].started.owner.job);
  }
  return jobs;
}

JobProgress progress_of(const JobRecord& ticket, const std::set<std::string>& jobs_with_progress) {
  const auto worked = [&](const std::string& job) { return jobs_with_progress.contains(job); };
  return std::any_of(ticket.runs.begin(), ticket.runs.end(), worked) ? JobProgress::some : JobProgress::none;
}

std::optional<std::string> admit(Submission& submission, const Arrival& arrival) {
  JobRecord& ticket = submission.tickets[arrival.ticket];
  if (!ticket.id.empty() && !batch::same_job(ticket.id, arrival.id))
    return fmt::format("it is a copy of job {}", ticket.id);
  if (ticket.id.empty()) ticket.id = arrival.id;
  ticket.stage = JobStage::started;
  ticket.withdrawn |= !submission.over.empty();
  if (ticket.withdrawn) return submission.over.empty() ? "it is no longer needed" : submission.over;
  // The scheduler may have started it again, after what looked like its end.
  ticket.why_last.clear();
  ticket.end = batch::JobEnd::other;
  if (ticket.runs.empty()) ticket.waited = std::max(arrival.now - ticket.reserved_at, Duration{});
  if (ticket.runs.empty() && !ticket.first()) {
    // Some may have ended before packrun began in them.
    for (JobRecord& earlier : submission.tickets) {
      if (earlier.chain == ticket.chain && earlier.position < ticket.position && earlier.open())
        earlier.stage = JobStage::gone;
    }
    JobRecord& before = submission.tickets[ticket.after];
    record(before, arrival.predecessor);
    if (auto cause = cause_to_end(submission, before)) {
      give_up_chain(submission, before.number, *cause);
      return cause;
    }
  }
  if (std::count(ticket.runs.begin(), ticket.runs.end(), arrival.run) == 0)
    ticket.runs.push_back(arrival.run);
  return std::nullopt;
}

bool on_last_chance(const Submission& submission, JobNumber ticket) {
  return idle_before(submission, submission.tickets[ticket]) != nullptr;
}

std::optional<std::string> stop_early(Submission& submission, JobNumber ticket, const Outcome& outcome) {
  JobRecord& own = submission.tickets[ticket];
  record(own, outcome);
  auto cause = cause_to_end(submission, own);
  if (!cause && successors(submission, ticket).empty()) cause = why_no_successor(submission, own);
  if (!cause) return std::nullopt;
  own.why_last = *cause;
  withdraw_successors(submission, ticket);
  return cause;
}

void leave(Submission& submission, JobNumber ticket, JobProgress progress) {
  JobRecord& own = submission.tickets[ticket];
  own.progress = progress;
  own.left = true;
  own.withdrawn = true;
  withdraw_successors(submission, ticket);
}

void close(Submission& submission, const std::string& reason) {
  if (submission.over.empty()) submission.over = reason;
  for (JobRecord& ticket : submission.tickets) ticket.withdrawn |= ticket.open();
}

}  // namespace packrun::submit::chains
