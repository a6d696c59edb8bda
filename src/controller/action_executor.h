#pragma once

#include <deque>
#include <memory>
#include <unordered_set>
#include <vector>

#include "controller/journal_recorder.h"
#include "packrun/controller/run_controller.h"

namespace packrun::controller {

struct RunContext;

/// Runs the scheduler, and carries out the actions that it returns: sends orders, journals results, tells the
/// user of failures, prepares tasks and expands deferred sets.
class ActionExecutor {
 public:
  /// Resumes from `history`, and journals what that changes. Slow: call it off the loop. Throws UserError.
  ActionExecutor(RunContext& run, std::unique_ptr<store::History> history, Environment environment,
                 resume::ResumeOptions options, store::Generation generation);

  scheduler::Scheduler& scheduler() { return scheduler_; }
  /// Null after free_history(), unless the workflow has expansions.
  resume::ResumePlanner* planner() { return planner_.get(); }
  void free_history();

  void run_scheduler(Instant now);
  /// How many attempts have ended in this run.
  std::int64_t attempts() const { return attempts_; }
  /// Removes this run's PACKRUN_DONE files. Call it off the loop, once nothing runs.
  void remove_gather_lists() const;

 private:
  const graph::TaskGraph& graph() const { return scheduler_.graph(); }
  void log_unsuccessful(const scheduler::Attempt& attempt);
  void prepare_batch();
  void expand(TaskId expansion);
  void finish_expansion(TaskId expansion, const std::vector<workflow::Item>& items);
  void fail_expansion(TaskId expansion, const UserError& error);

  RunContext& run_;
  std::unique_ptr<store::History> history_;
  resume::FileFinder files_;
  std::unique_ptr<resume::ResumePlanner> planner_;
  scheduler::Scheduler scheduler_;
  JournalRecorder recorder_;
  store::Generation generation_ = 0;  // Of this run's latest claim.
  std::deque<TaskId> to_prepare_;
  std::unordered_set<Hash> gather_lists_;  // The keys of those that are written.
  std::int64_t attempts_ = 0;
  std::int64_t logged_failures_ = 0;
  std::int64_t logged_requeues_ = 0;
  bool preparing_ = false;
};

}  // namespace packrun::controller
