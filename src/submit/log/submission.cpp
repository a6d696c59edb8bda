#include "submit/log/submission.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "packrun/base/ranges.h"

namespace packrun::submit {
namespace {

// Far longer than submitting takes, and than clocks differ.
constexpr auto kReservationLapse = 15min;

std::string why_gone(const Submission& submission, const JobRecord& job) {
  if (!job.why_last.empty()) return job.why_last;
  if (job.id.empty()) return "the submitting of a job was interrupted";
  if (job.runs.empty())
    return fmt::format("job {} was cancelled, or ended before packrun began in it", job.id);
  if (auto reason = last_allowed(submission, job)) return *reason;
  return fmt::format("job {} ended with no job to follow it", job.id);
}

}  // namespace

std::vector<JobNumber> chain_heads(const Submission& submission) {
  std::set<JobNumber> chains;
  std::vector<JobNumber> heads;
  for (const JobRecord& job : submission.tickets) {
    if (job.open() && chains.insert(job.chain).second) heads.push_back(job.number);
  }
  std::ranges::sort(heads, {}, [&](JobNumber head) { return submission.tickets[head].chain; });
  return heads;
}

std::optional<std::string> last_allowed(const Submission& submission, const JobRecord& job) {
  const int most = submission.shapes[job.shape].max_resubmits;
  if (job.position < most) return std::nullopt;
  return fmt::format("job {} was the last that max_resubmits = {} allows", job.id, most);
}

void give_up_chain(Submission& submission, JobNumber last, const std::string& reason) {
  const JobNumber chain = submission.tickets[last].chain;
  for (JobRecord& job : submission.tickets) job.withdrawn |= job.chain == chain && job.open();
  SubmittedShape& shape = submission.shapes[submission.tickets[last].shape];
  shape.most = std::max(shape.most - 1, 0);
  shape.least = std::min(shape.least, shape.most);
  submission.notes.push_back(reason);
}

std::string script_name(const Submission& submission, JobNumber number) {
  return fmt::format("job-{}.{}.sh", submission.id, number);
}

const batch::QueueEntry* QueueView::find(const Submission& submission, const JobRecord& job) const {
  const std::string script = script_name(submission, job.number);
  const auto found = std::ranges::find_if(entries, [&](const batch::QueueEntry& entry) {
    return job.id.empty() ? contains(entry.command, script) : batch::same_job(job.id, entry.id);
  });
  return found == entries.end() ? nullptr : &*found;
}

std::optional<QueueView> view_queue(const Submission& submission, const batch::BatchSystem& system) {
  QueueView view{.tickets = submission.tickets};
  std::vector<std::string> ids;
  bool unnamed = false;
  for (const JobRecord& job : submission.tickets) {
    if (job.stage == JobStage::gone) continue;
    ids.push_back(job.id);
    unnamed |= job.id.empty();
    if (job.id.empty() &&
        (is_alive(job.submitter) == false || wall_now() - job.reserved_at > kReservationLapse)) {
      view.abandoned.push_back(job.number);
    }
  }
  if (ids.empty()) return view;
  auto entries = system.list(unnamed ? std::vector<std::string>{} : ids);
  if (!entries) return std::nullopt;
  view.entries = std::move(*entries);
  return view;
}

void reconcile(Submission& submission, const QueueView& queue) {
  std::vector<JobNumber> ended;
  for (const JobRecord& asked : queue.tickets) {
    JobRecord& job = submission.tickets[asked.number];
    // The answer says nothing of a job that has moved on since.
    if (job != asked || job.stage == JobStage::gone) continue;
    if (const batch::QueueEntry* entry = queue.find(submission, job);
        entry != nullptr && entry->state != batch::QueueState::leaving) {
      if (job.id.empty()) job.id = entry->id;
      if (job.stage == JobStage::reserved || entry->state == batch::QueueState::queued)
        job.stage = JobStage::queued;
      // PBS never releases a job whose predecessor was deleted without having run.
      const JobRecord& before = submission.tickets[job.after];
      if (entry->held && job.open() && before.stage == JobStage::gone && before.runs.empty()) {
        give_up_chain(submission, before.number, why_gone(submission, before));
        std::erase_if(ended, [&](auto number) { return submission.tickets[number].chain == job.chain; });
      }
    } else if (entry == nullptr && (!job.id.empty() || contains(queue.abandoned, job.number))) {
      if (job.open()) ended.push_back(job.number);
      job.withdrawn |= job.id.empty();
      job.stage = JobStage::gone;
    }
  }
  std::set<JobNumber> settled;
  for (const JobNumber head : chain_heads(submission)) settled.insert(submission.tickets[head].chain);
  for (const JobNumber number : ended) {
    const JobRecord& job = submission.tickets[number];
    if (settled.insert(job.chain).second) give_up_chain(submission, number, why_gone(submission, job));
  }
}

}  // namespace packrun::submit
