#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "controller/journal_recorder.h"
#include "packrun/base/async_runner.h"
#include "packrun/controller/run_controller.h"
#include "packrun/resume/resume_planner.h"
#include "packrun/scheduler/scheduler.h"

namespace packrun::controller {

/// The tasks of an open run: its scheduler, and the carrying out of all that this asks for but orders.
class ActionExecutor {
 public:
  /// In which generation to write what.
  struct Generations {
    store::Generation own = 0;     ///< Of this run's latest claim.
    store::Generation latest = 0;  ///< Of any run's.
  };

  /// Resumes from `history` and journals the opening. Slow, and so made within an errand. Throws UserError.
  ActionExecutor(const workflow::Workflow& workflow, store::Disk& disk, store::JournalWriter& journal,
                 AsyncRunner& errands, const RunSettings& settings, std::unique_ptr<store::History> history,
                 Environment environment, resume::ResumeOptions stance, store::Generation generation);

  graph::TaskGraph& graph() { return *graph_; }
  scheduler::UsageEstimator& model() { return model_; }
  scheduler::Scheduler& scheduler() { return *scheduler_; }
  /// Until forget().
  const store::History& history() const { return *history_; }
  /// Frees the history, unless readings still need it.
  void forget();
  /// Only where the workflow has readings.
  resume::ResumePlanner& resume() { return *resume_; }

  void set_generations(Generations generations);
  /// Carries out the scheduler's actions, other than its orders and the nodes that it set aside.
  void act();
  /// Called with the tasks that a reading brought, once they are introduced and the scheduler knows them.
  std::function<void(const std::vector<graph::TaskRange>&)> on_added;
  /// Tells the scheduler of tasks that a reading brought.
  void add(const std::vector<graph::TaskRange>& spans);

  std::int64_t attempts() const { return attempts_; }
  /// Removes the PACKRUN_DONE files of this run. Within an errand, once nothing runs.
  void remove_lists();

 private:
  void prepare();
  void read(TaskId reading);
  void finish_reading(TaskId reading, const std::vector<workflow::Item>& items);
  void fail_reading(TaskId reading, const UserError& error);
  void tell(const scheduler::Attempt& attempt);

  const workflow::Workflow* workflow_;
  store::Disk* disk_;
  store::JournalWriter* journal_;
  AsyncRunner* errands_;
  const RunSettings* settings_;
  std::unique_ptr<store::History> history_;
  resume::FileFinder files_;
  std::unique_ptr<graph::TaskGraph> graph_;
  std::optional<resume::ResumePlanner> resume_;
  scheduler::UsageEstimator model_;
  std::optional<scheduler::Scheduler> scheduler_;
  std::optional<JournalRecorder> scribe_;
  Generations generations_;
  std::unordered_set<Hash> lists_;
  std::int64_t attempts_ = 0;
  std::int64_t told_failures_ = 0;
  std::int64_t told_repeats_ = 0;
  bool preparing_ = false;
};

}  // namespace packrun::controller
