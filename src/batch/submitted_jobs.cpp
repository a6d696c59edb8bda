#include "packrun/batch/submitted_jobs.h"

#include <algorithm>

#include "packrun/batch/ledger.h"

namespace packrun {

SubmittedJobs submitted_jobs(const std::string& state_folder, const Environment& environment) {
  Submission submission = latest_ledger(state_folder).submission();
  const auto system = batch_system(submission.scheduler, environment);
  if (!system) return {};
  const auto queue = view_queue(submission, *system);
  if (queue) reconcile(submission, *queue);
  const auto heads = chain_heads(submission);
  SubmittedJobs found{.notes = submission.notes};
  for (const JobTicket& ticket : submission.tickets) {
    const QueueEntry* entry = queue ? queue->find(submission, ticket) : nullptr;
    if (ticket.id.empty() || (queue ? entry == nullptr : !ticket.open())) continue;
    SubmittedJob job{.id = ticket.id, .shape = submission.shapes[ticket.shape].name};
    job.successor = ticket.open() && std::find(heads.begin(), heads.end(), ticket.number) == heads.end();
    if (entry != nullptr) {
      job.state = entry->state;
      job.reason = entry->reason;
    }
    found.jobs.push_back(std::move(job));
  }
  return found;
}

std::string to_string(QueueState state) {
  switch (state) {
    case QueueState::queued:
      return "queued";
    case QueueState::running:
      return "running";
    case QueueState::leaving:
      return "leaving";
    case QueueState::gone:
      return "gone";
    case QueueState::unknown:
      break;
  }
  return "unknown";
}

}  // namespace packrun
