#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "packrun/store/history.h"
#include "submit/log/submission.h"

// The rules by which one job follows another. They only edit a Submission; the Submitter acts on it.
namespace packrun::submit::chains {

/// The process that reserves a job record, and the time.
struct Requester {
  ProcessId process;
  WallTime now;
};

inline Requester current_requester() { return {own_process_id(), wall_now()}; }

/// Reserves the first job record of a new chain.
JobNumber start(Submission& submission, std::uint32_t shape, const Requester& requester);

/// Reserves successors until the chain has as many as its shape queues ahead. Where there are several
/// shapes they take turns, so that all get jobs at a site where no job may submit.
void queue_ahead(Submission& submission, JobNumber head, const Requester& requester);

/// Reserves a job of the same shape to follow this one, unless it has or had one, or may have none.
void add_successor(Submission& submission, JobNumber number, const Requester& requester);

/// Once a job has queued its own successor, withdraws those of other shapes that were queued ahead.
void withdraw_other_shape_successors(Submission& submission, JobNumber number);

/// The job records that follow this one and are still wanted.
std::vector<JobNumber> successors(const Submission& submission, JobNumber number);

/// The jobs in which a task came to an end or a resumable one ran.
std::set<std::string> jobs_with_progress(const store::History& history);
WorkDone progress_of(const JobRecord& job, const std::set<std::string>& jobs_with_progress);

/// Whether a job made progress, and what ended it.
struct JobOutcome {
  WorkDone progress = WorkDone::unknown;
  batch::JobEnd end = batch::JobEnd::other;
};

/// What a job reports about itself as it starts.
struct JobStart {
  JobNumber number = 0;
  std::string id;   ///< As it was submitted.
  std::string run;  ///< The job's own id, which differs from `id` in an array.
  WallTime now;
  JobOutcome predecessor;
};

/// Records the job's start. Returns a reason if the job must exit without working.
std::optional<std::string> admit(Submission& submission, const JobStart& started);

/// Whether the job would be the second in a row with no progress, if it made none.
bool on_last_chance(const Submission& submission, JobNumber number);

/// The job stopped with work left to do. Returns why no job follows it, if so. The chain is given up only
/// when the job is gone, since the scheduler may yet start it again.
std::optional<std::string> stop_early(Submission& submission, JobNumber number, const JobOutcome& outcome);

/// The job gives its nodes back, since others have the rest. Its chain ends.
void leave(Submission& submission, JobNumber number, WorkDone progress);

/// Ends the submission, and withdraws all its jobs.
void close(Submission& submission, const std::string& reason);

}  // namespace packrun::submit::chains
