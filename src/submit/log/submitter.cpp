#include "submit/log/submitter.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "packrun/base/error.h"
#include "packrun/base/hash.h"
#include "packrun/base/ranges.h"
#include "packrun/submit/submitted_jobs.h"

namespace packrun::submit {

Submitter::Submitter(std::string state_folder, SubmissionLog job_log, Environment environment)
    : state_folder_(std::move(state_folder)),
      environment_(std::move(environment)),
      log_(std::move(job_log)) {}

const batch::BatchSystem& Submitter::system() {
  if (!system_) system_ = batch::batch_system(submission().scheduler, environment_);
  ensure(system_ != nullptr, "a submission names its scheduler");
  return *system_;
}

std::string Submitter::name_of(const std::string& text) { return fmt::format("{:016x}", hash_text(text)); }

std::string Submitter::store(const std::string& text) {
  std::string name = name_of(text);
  store::publish_file(log_.disk(), SubmissionLog::text_path(name), text);
  return name;
}

bool Submitter::open(Submission fresh) {
  log_ = SubmissionLog(state_folder_, log_.number() + 1);
  system_.reset();
  fresh.id = fmt::format("{}-{:08x}", log_.number(), std::random_device{}());
  return log_.append(fresh);
}

void Submitter::update(const std::function<void(Submission&)>& change) {
  log_.refresh();
  for (bool written = false; !written;) {
    Submission changed = submission();
    change(changed);
    if (changed == submission()) return;
    written = log_.append(changed);
  }
}

bool Submitter::reconcile() {
  log_.refresh();
  if (submission().id.empty()) return true;
  const auto queue = view_queue(submission(), system());
  if (queue) update([&](Submission& submission) { packrun::submit::reconcile(submission, *queue); });
  return queue.has_value();
}

std::string Submitter::script_path(JobNumber number) const {
  return fmt::format("{}/{}", log_.folder(), script_name(submission(), number));
}

std::string Submitter::script_for(JobNumber number) const {
  const SubmittedShape& shape = submission().shapes[submission().tickets[number].shape];
  auto text = log_.stored_text(shape.script);
  if (!text || text->empty()) {
    throw SaveError("cannot read the job script " +
                    log_.disk().full_path(SubmissionLog::text_path(shape.script)));
  }
  if (!shape.own_script)
    text->insert(text->size() - 1, fmt::format(" --submission {}.{}", submission().id, number));
  return *text;
}

batch::SubmitAnswer Submitter::submit(const JobRecord& job, bool from_a_job) {
  const SubmittedShape& shape = submission().shapes[job.shape];
  const JobRecord& before = submission().tickets[job.after];
  store::publish_file(log_.disk(), script_path(job.number), script_for(job.number));
  batch::SubmitAnswer answer = system().submit(
      {.script = log_.disk().full_path(script_path(job.number)),
       .folder = shape.folder,
       .options = shape.options,
       .arguments = shape.arguments,
       .after = job.first() ? "" : before.id,
       .drop_on_success = !from_a_job && !shape.own_script && submission().shapes.size() == 1});
  if (!answer.id.empty()) return answer;
  // A scheduler may report failure, or nothing at all, after it has queued the job.
  const QueueView queue{.entries = system().list({}).value_or(std::vector<batch::QueueEntry>{})};
  if (const batch::QueueEntry* entry = queue.find(submission(), job)) answer.id = entry->id;
  return answer;
}

Submitter::SubmitReport Submitter::send(bool from_a_job) {
  std::vector<JobRecord> mine = submission().tickets;
  const ProcessId self = own_process_id();
  std::erase_if(
      mine, [&](const JobRecord& job) { return job.stage != JobStage::reserved || job.submitter != self; });
  std::ranges::stable_sort(mine, {}, &JobRecord::position);
  SubmitReport sent;
  if (mine.empty()) return sent;
  for (const JobRecord& reserved : mine) {
    log_.refresh();
    if (submission().tickets[reserved.number].withdrawn) continue;
    const batch::SubmitAnswer answer = submit(reserved, from_a_job);
    update([&](Submission& submission) {
      JobRecord& job = submission.tickets[reserved.number];
      if (answer.id.empty() || job.stage == JobStage::started || !job.id.empty()) return;
      job.id = answer.id;
      job.stage = JobStage::queued;
    });
    // The job itself may have recorded its id by now.
    if (submission().tickets[reserved.number].id.empty()) {
      sent.refusal = {reserved.number, answer.message, log_.disk().full_path(script_path(reserved.number))};
      break;
    }
    sent.accepted.push_back(reserved.number);
  }
  // Should one of these be in the queue after all, it does nothing when it starts.
  update([&](Submission& submission) {
    for (const JobRecord& reserved : mine) {
      JobRecord& job = submission.tickets[reserved.number];
      if (job.stage != JobStage::reserved) continue;
      job.withdrawn = true;
      job.stage = JobStage::gone;
    }
  });
  return sent;
}

std::string Submitter::cancel_withdrawn(bool running_too) {
  std::vector<JobNumber> numbers;
  std::vector<std::string> ids;
  // Successors first, or each would be released as the one before it went.
  for (auto job = submission().tickets.rbegin(); job != submission().tickets.rend(); ++job) {
    if (!job->withdrawn ||
        !(job->stage == JobStage::queued || (running_too && job->stage == JobStage::started)))
      continue;
    numbers.push_back(job->number);
    ids.push_back(job->id);
  }
  if (ids.empty()) return {};
  std::string complaint = system().cancel(ids);
  if (!complaint.empty()) return complaint;
  update([&](Submission& submission) {
    for (const JobNumber number : numbers) submission.tickets[number].stage = JobStage::gone;
  });
  return {};
}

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
    job.successor = job_record.open() && !contains(heads, job_record.number);
    if (entry != nullptr) {
      job.state = entry->state;
      job.reason = entry->reason;
    }
    found.jobs.push_back(std::move(job));
  }
  return found;
}

}  // namespace packrun::submit
