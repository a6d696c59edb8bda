#pragma once

#include <optional>
#include <string>
#include <vector>

#include "packrun/submit/chains.h"

namespace packrun::submit {

/// A submission with a scheduler that accepts everything. A job's id is 100 plus its ticket's number.
struct Campaign {
  Submission submission{
      .id = "1-a",
      .shapes = {{.name = "default", .steps = {0}, .node = {4, gib(8), 0}, .max_resubmits = 20}}};
  chains::Stamp stamp;

  static std::string id(JobNumber ticket) { return std::to_string(100 + ticket); }
  SubmittedShape& shape() { return submission.shapes.front(); }

  void send() {
    for (JobRecord& ticket : submission.tickets) {
      if (ticket.stage != JobStage::reserved) continue;
      ticket.id = id(ticket.number);
      ticket.stage = JobStage::queued;
    }
  }

  JobNumber submit(std::uint32_t which = 0) {
    const JobNumber head = chains::start(submission, which, stamp);
    chains::queue_ahead(submission, head, stamp);
    send();
    return head;
  }

  /// The job starts, and queues its successor. Returns its refusal.
  std::optional<std::string> begin(JobNumber ticket, chains::Outcome predecessor = {JobProgress::some}) {
    auto refusal = chains::admit(submission, {ticket, id(ticket), id(ticket), stamp.now, predecessor});
    chains::add_successor(submission, ticket, stamp);
    send();
    return refusal;
  }

  /// The scheduler turns out to have only these jobs.
  void see(const std::vector<batch::QueueEntry>& entries) {
    reconcile(submission, {submission.tickets, entries, {}});
  }

  std::vector<JobNumber> open() const {
    std::vector<JobNumber> numbers;
    for (const JobRecord& ticket : submission.tickets) {
      if (ticket.open()) numbers.push_back(ticket.number);
    }
    return numbers;
  }
};

using Numbers = std::vector<JobNumber>;
using Notes = std::vector<std::string>;

}  // namespace packrun::submit
