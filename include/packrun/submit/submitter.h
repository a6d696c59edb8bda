#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "packrun/store/disk.h"
#include "packrun/submit/chains.h"
#include "packrun/submit/submission_log.h"

namespace packrun::submit {

/// Writes down what is decided about a submission, and then has the scheduler do it. Any number of clerks
/// on any hosts may serve one submission. Calls that write throw SaveError if they cannot.
class Submitter {
 public:
  Submitter(const std::string& state_folder, SubmissionLog ledger, Environment environment);

  const Submission& submission() const { return ledger_.submission(); }
  const SubmissionLog& ledger() const { return ledger_; }
  const batch::BatchSystem& system();

  /// Keeps a text in the state folder, and returns its name.
  std::string store(const std::string& text);
  static std::string name_of(const std::string& text);

  /// Turns to a new submission, after this one. False if somebody else has just begun one, which is then
  /// the one that it turns to.
  bool open(Submission fresh);

  /// Applies `change` to the submission as it is now, and again for as long as others get in first.
  void update(const std::function<void(Submission&)>& change);

  /// Asks the queue. False if there is no answer.
  bool reconcile();

  struct Refusal {
    JobNumber ticket = 0;
    std::string message;  ///< The scheduler's own words.
    std::string script;   ///< Its path.
  };
  struct Sent {
    std::vector<JobNumber> accepted;
    std::optional<Refusal> refusal;  ///< The first.
  };
  /// Submits the tickets that this process has reserved: every chain's first before any successor. It stops
  /// at a refusal and withdraws the rest.
  Sent send(bool from_a_job);

  /// Cancels the withdrawn jobs that are queued, or all withdrawn ones. Returns the scheduler's complaint.
  std::string recall(bool running_too = false);

  /// The job script for a ticket.
  std::string script_for(JobNumber ticket) const;

  static chains::Stamp stamp() { return {own_process_id(), wall_now()}; }

 private:
  bool publish(const std::string& path, const std::string& content);
  void await_entry();
  batch::SubmitAnswer submit(const JobRecord& ticket, bool from_a_job);
  std::string script_path(JobNumber ticket) const;

  std::string state_folder_;
  Environment environment_;
  std::unique_ptr<store::Disk> disk_;
  SubmissionLog ledger_;
  std::unique_ptr<batch::BatchSystem> system_;
};

}  // namespace packrun::submit
