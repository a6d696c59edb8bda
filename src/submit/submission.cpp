#include "packrun/submit/submission.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace packrun::submit {
namespace {

// Far longer than submitting takes, and than clocks differ.
constexpr auto kReservationLapse = std::chrono::minutes{15};

std::string why_gone(const Submission& submission, const JobRecord& ticket) {
  if (!ticket.why_last.empty()) return ticket.why_last;
  if (ticket.id.empty()) return "the submitting of a job was interrupted";
  if (ticket.runs.empty())
    return fmt::format("job {} was cancelled, or ended before packrun began in it", ticket.id);
  if (auto reason = last_allowed(submission, ticket)) return *reason;
  return fmt::format("job {} ended with no job to follow it", ticket.id);
}

}  // namespace

std::vector<JobNumber> chain_heads(const Submission& submission) {
  std::set<JobNumber> chains;
  std::vector<JobNumber> heads;
  for (const JobRecord& ticket : submission.tickets) {
    if (ticket.open() && chains.insert(ticket.chain).second) heads.push_back(ticket.number);
  }
  std::sort(heads.begin(), heads.end(),
            [&](auto a, auto b) { return submission.tickets[a].chain < submission.tickets[b].chain; });
  return heads;
}

std::optional<std::string> last_allowed(const Submission& submission, const JobRecord& ticket) {
  const int most = submission.shapes[ticket.shape].max_resubmits;
  if (ticket.position < most) return std::nullopt;
  return fmt::format("job {} was the last that max_resubmits = {} allows", ticket.id, most);
}

void give_up_chain(Submission& submission, JobNumber last, const std::string& reason) {
  const JobNumber chain = submission.tickets[last].chain;
  for (JobRecord& ticket : submission.tickets) ticket.withdrawn |= ticket.chain == chain && ticket.open();
  SubmittedShape& shape = submission.shapes[submission.tickets[last].shape];
  shape.most = std::max(shape.most - 1, 0);
  shape.least = std::min(shape.least, shape.most);
  submission.notes.push_back(reason);
}

std::string script_name(const Submission& submission, JobNumber ticket) {
  return fmt::format("job-{}.{}.sh", submission.id, ticket);
}

const batch::QueueEntry* QueueView::find(const Submission& submission, const JobRecord& ticket) const {
  const std::string script = script_name(submission, ticket.number);
  const auto found = std::find_if(entries.begin(), entries.end(), [&](const batch::QueueEntry& entry) {
    return ticket.id.empty() ? entry.command.find(script) != std::string::npos
                             : batch::same_job(ticket.id, entry.id);
  });
  return found == entries.end() ? nullptr : &*found;
}

std::optional<QueueView> view_queue(const Submission& submission, const batch::BatchSystem& system) {
  QueueView view{.tickets = submission.tickets};
  std::vector<std::string> ids;
  bool unnamed = false;
  for (const JobRecord& ticket : submission.tickets) {
    if (ticket.stage == JobStage::gone) continue;
    ids.push_back(ticket.id);
    unnamed |= ticket.id.empty();
    if (ticket.id.empty() &&
        (is_alive(ticket.submitter) == false || wall_now() - ticket.reserved_at > kReservationLapse)) {
      view.abandoned.push_back(ticket.number);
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
    JobRecord& ticket = submission.tickets[asked.number];
    // The answer says nothing of a ticket that has moved on since.
    if (ticket != asked || ticket.stage == JobStage::gone) continue;
    if (const batch::QueueEntry* entry = queue.find(submission, ticket);
        entry != nullptr && entry->state != batch::QueueState::leaving) {
      if (ticket.id.empty()) ticket.id = entry->id;
      if (ticket.stage == JobStage::reserved || entry->state == batch::QueueState::queued)
        ticket.stage = JobStage::queued;
      // PBS never releases a job whose predecessor was deleted without having run.
      const JobRecord& before = submission.tickets[ticket.after];
      if (entry->held && ticket.open() && before.stage == JobStage::gone && before.runs.empty()) {
        give_up_chain(submission, before.number, why_gone(submission, before));
        std::erase_if(ended, [&](auto number) { return submission.tickets[number].chain == ticket.chain; });
      }
    } else if (entry == nullptr &&
               (!ticket.id.empty() ||
                std::count(queue.abandoned.begin(), queue.abandoned.end(), ticket.number) > 0)) {
      if (ticket.open()) ended.push_back(ticket.number);
      ticket.withdrawn |= ticket.id.empty();
      ticket.stage = JobStage::gone;
    }
  }
  std::set<JobNumber> settled;
  for (const JobNumber head : chain_heads(submission)) settled.insert(submission.tickets[head].chain);
  for (const JobNumber number : ended) {
    const JobRecord& ticket = submission.tickets[number];
    if (settled.insert(ticket.chain).second) give_up_chain(submission, number, why_gone(submission, ticket));
  }
}

}  // namespace packrun::submit
