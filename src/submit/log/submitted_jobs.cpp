#include "packrun/submit/submitted_jobs.h"

#include <algorithm>

#include "submit/log/submission_log.h"

namespace packrun::submit {

SubmittedJobs submitted_jobs(const std::string& state_folder, const Environment& environment) {
  Submission submission = latest_submission_log(state_folder).submission();
  const auto system = batch::batch_system(submission.scheduler, environment);
  if (!system) return {};
  const auto queue = view_queue(submission, *system);
  if (queue) reconcile(submission, *queue);
  const auto heads = chain_heads(submission);
  SubmittedJobs found{.notes = submission.notes};
  for (const JobRecord& job_record : submission.tickets) {
    const batch::QueueEntry* entry = queue ? queue->find(submission, job_record) : nullptr;
    if (job_record.id.empty() || (queue ? entry == nullptr : !job_record.open())) continue;
    SubmittedJob job{.id = job_record.id, .shape = submission.shapes[job_record.shape].name};
    job.successor =
        job_record.open() && std::find(heads.begin(), heads.end(), job_record.number) == heads.end();
    if (entry != nullptr) {
      job.state = entry->state;
      job.reason = entry->reason;
    }
    found.jobs.push_back(std::move(job));
  }
  return found;
}

}  // namespace packrun::submit
