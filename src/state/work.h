#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "errands.h"
#include "packrun/schedule/scheduler.h"
#include "resume.h"
#include "scribe.h"

namespace packrun {

/// The tasks of an open run: its scheduler, and the carrying out of all that this asks for but orders.
class Work {
 public:
  /// In which generation to write what.
  struct Generations {
    Generation own = 0;     ///< Of this run's latest claim.
    Generation latest = 0;  ///< Of any run's.
  };

  /// Resumes from `history` and journals the opening. Slow, and so made within an errand. Throws UserError.
  Work(const Workflow& workflow, Disk& disk, JournalWriter& journal, Errands& errands,
       const RunSettings& settings, std::unique_ptr<History> history, Environment environment, Stance stance,
       Generation generation);

  Graph& graph() { return *graph_; }
  Model& model() { return model_; }
  Scheduler& scheduler() { return *scheduler_; }
  /// Until forget().
  const History& history() const { return *history_; }
  /// Frees the history, unless readings still need it.
  void forget();
  /// Only where the workflow has readings.
  Resume& resume() { return *resume_; }

  void set_generations(Generations generations);
  /// Carries out the scheduler's actions, other than its orders and the nodes that it set aside.
  void act();
  /// Called with the tasks that a reading brought, once they are introduced and the scheduler knows them.
  std::function<void(const std::vector<Span>&)> on_added;
  /// Tells the scheduler of tasks that a reading brought.
  void add(const std::vector<Span>& spans);

  std::int64_t attempts() const { return attempts_; }
  /// Removes the PACKRUN_DONE files of this run. Within an errand, once nothing runs.
  void remove_lists();

 private:
  void prepare();
  void read(TaskId reading);
  void finish_reading(TaskId reading, const std::vector<Item>& items);
  void fail_reading(TaskId reading, const UserError& error);
  void tell(const Attempt& attempt);

  const Workflow* workflow_;
  Disk* disk_;
  JournalWriter* journal_;
  Errands* errands_;
  const RunSettings* settings_;
  std::unique_ptr<History> history_;
  FileFinder files_;
  std::unique_ptr<Graph> graph_;
  std::optional<Resume> resume_;
  Model model_;
  std::optional<Scheduler> scheduler_;
  std::optional<Scribe> scribe_;
  Generations generations_;
  std::unordered_set<Hash> lists_;
  std::int64_t attempts_ = 0;
  std::int64_t told_failures_ = 0;
  std::int64_t told_repeats_ = 0;
  bool preparing_ = false;
};

}  // namespace packrun
