#include "packrun/submit/submitted_jobs.h"

#include <algorithm>

#include "packrun/submit/submission_log.h"

namespace packrun::submit {

SubmittedJobs submitted_jobs(const std::string& state_folder, const Environment& environment) {
  Submission submission = latest_submission_log(state_folder).submission();
  const auto system = batch::batch_system(submission.scheduler, environment);
  if (!system) return {};
  const auto queue = view_queue(submission, *system);
  if (queue) reconcile(submission, *queue);
  const auto heads = chain_heads(submission);
  SubmittedJobs found{.notes = submission.notes};
  for (const JobRecord& ticket : submission.tickets) {
    const batch::QueueEntry* entry = queue ? queue->find(submission, ticket) : nullptr;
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

}  // namespace packrun::submit
