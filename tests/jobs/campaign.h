#pragma once

#include <optional>
#include <string>
#include <vector>

#include "packrun/jobs/chains.h"

namespace packrun {

/// A submission with a scheduler that accepts everything. A job's id is 100 plus its ticket's number.
struct Campaign {
  Submission submission{
      .id = "1-a",
      .shapes = {{.name = "default", .steps = {0}, .node = {4, gib(8), 0}, .max_resubmits = 20}}};
  chains::Stamp stamp;

  static std::string id(TicketNumber ticket) { return std::to_string(100 + ticket); }
  ShapePlan& shape() { return submission.shapes.front(); }

  void send() {
    for (JobTicket& ticket : submission.tickets) {
      if (ticket.stage != JobStage::reserved) continue;
      ticket.id = id(ticket.number);
      ticket.stage = JobStage::queued;
    }
  }

  TicketNumber submit(std::uint32_t which = 0) {
    const TicketNumber head = chains::start(submission, which, stamp);
    chains::queue_ahead(submission, head, stamp);
    send();
    return head;
  }

  /// The job starts, and queues its successor. Returns its refusal.
  std::optional<std::string> begin(TicketNumber ticket, chains::Outcome predecessor = {JobProgress::some}) {
    auto refusal = chains::admit(submission, {ticket, id(ticket), id(ticket), stamp.now, predecessor});
    chains::add_successor(submission, ticket, stamp);
    send();
    return refusal;
  }

  /// The scheduler turns out to have only these jobs.
  void see(const std::vector<QueueEntry>& entries) {
    reconcile(submission, {submission.tickets, entries, {}});
  }

  std::vector<TicketNumber> open() const {
    std::vector<TicketNumber> numbers;
    for (const JobTicket& ticket : submission.tickets) {
      if (ticket.open()) numbers.push_back(ticket.number);
    }
    return numbers;
  }
};

using Numbers = std::vector<TicketNumber>;
using Notes = std::vector<std::string>;

}  // namespace packrun
