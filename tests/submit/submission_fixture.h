#pragma once

#include <optional>
#include <string>
#include <vector>

#include "submit/chain/chains.h"

namespace packrun::submit {

/// A submission with a scheduler that accepts everything. A job's id is 100 plus its job record's number.
struct SubmissionFixture {
  Submission submission{
      .id = "1-a",
      .shapes = {{.name = "default", .steps = {0}, .node = {4, gib(8), 0}, .max_resubmits = 20}}};
  chains::Requester requester;

  static std::string id(JobNumber job_record) { return std::to_string(100 + job_record); }
  SubmittedShape& shape() { return submission.shapes.front(); }

  void send() {
    for (JobRecord& job_record : submission.tickets) {
      if (job_record.stage != JobStage::reserved) continue;
      job_record.id = id(job_record.number);
      job_record.stage = JobStage::queued;
    }
  }

  JobNumber submit(std::uint32_t which = 0) {
    const JobNumber head = chains::start(submission, which, requester);
    chains::queue_ahead(submission, head, requester);
    send();
    return head;
  }

  /// The job starts, and queues its successor. Returns its refusal.
  std::optional<std::string> begin(JobNumber job_record, chains::JobOutcome predecessor = {WorkDone::some}) {
    auto refusal =
        chains::admit(submission, {job_record, id(job_record), id(job_record), requester.now, predecessor});
    chains::add_successor(submission, job_record, requester);
    send();
    return refusal;
  }

  /// The scheduler turns out to have only these jobs.
  void see(const std::vector<batch::QueueEntry>& entries) {
    reconcile(submission, {submission.tickets, entries, {}});
  }

  std::vector<JobNumber> open() const {
    std::vector<JobNumber> numbers;
    for (const JobRecord& job_record : submission.tickets) {
      if (job_record.open()) numbers.push_back(job_record.number);
    }
    return numbers;
  }
};

using Numbers = std::vector<JobNumber>;
using Notes = std::vector<std::string>;

}  // namespace packrun::submit
