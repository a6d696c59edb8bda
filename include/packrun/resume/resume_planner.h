#pragma once

#include <set>
#include <vector>

#include "packrun/graph/task_graph.h"
#include "packrun/resume/dry_run.h"
#include "packrun/resume/patterns.h"
#include "packrun/resume/staleness.h"

namespace packrun::resume {

/// How a run comes to the state folder.
struct ResumeOptions {
  Selection selection;
  /// By History::runs: those whose failures stand, since this run continues their submission.
  std::vector<bool> continues;
  /// Live runs have already decided what runs again, and their records are taken as they are.
  bool joins = false;
};

/// Applies the rules for what runs again. It introduces each task to a graph as done, failed or to be run,
/// and remembers why.
class ResumePlanner {
 public:
  /// What became of a task's record.
  struct Note {
    std::uint32_t row = store::kNone;  ///< In its step's history.
    std::uint16_t reason = 0;          ///< For reason(): why its result no longer stands.
    bool forced = false;
    bool output_missing = false;  ///< An output that only other tasks need is gone.
  };

  /// The arguments must outlive the planner.
  ResumePlanner(const workflow::Workflow& workflow, const store::History& history, const FileFinder& files,
                ResumeOptions options);

  /// The graph that the history leaves. Call it once. Throws UserError for a pattern that matches nothing.
  graph::TaskGraph build_graph();
  /// Introduces a task that an expansion of this run has brought.
  void introduce_late(graph::TaskGraph& graph, TaskId task);
  /// Introduces a task that another run's expansion has brought, in the state in which that run listed it.
  void introduce_as(graph::TaskGraph& graph, TaskId task, store::TaskState state, bool may_stay_done);
  /// What the expansion found before, if that still holds.
  std::optional<std::vector<workflow::Item>> recorded_items(const graph::TaskGraph& graph,
                                                            TaskId expansion) const;

  bool joins() const { return options_.joins; }
  const store::History& history() const { return history_; }
  const store::StepHistory* history_of(StepId step) const { return steps_[index_of(step)]; }
  const Note& note(TaskId task) const { return notes_[task]; }
  const RerunReason& reason(const Note& note) const { return reasons_[note.reason]; }
  Staleness& staleness() { return staleness_; }
  /// The tasks that `--keep` has accepted since the last call, without their generation.
  std::vector<record::Kept> take_kept() { return std::exchange(kept_, {}); }
  std::vector<RerunGroup> reruns(const graph::TaskGraph& graph) const;

 private:
  graph::TaskGraph introduce_all();
  void find_row(const graph::TaskCatalog& catalog, TaskId task);
  void introduce_expansion(graph::TaskGraph& graph, TaskId expansion);
  void introduce_task(graph::TaskGraph& graph, TaskId task, bool late);
  std::optional<graph::PriorResult> check_result(const graph::TaskGraph& graph, TaskId task,
                                                 const store::TaskRow& row, const SavedResult& result,
                                                 bool late);
  graph::PriorResult keep(const graph::TaskGraph& graph, TaskId task, const SavedResult& result,
                          bool waive_outputs);
  bool find_needed_outputs(const graph::TaskGraph& graph);
  RerunReason recorded_reason(const store::TaskRow& row) const;
  std::uint16_t intern(RerunReason reason);

  const workflow::Workflow& workflow_;
  const store::History& history_;
  ResumeOptions options_;
  Staleness staleness_;
  Patterns only_, rerun_, keep_;
  std::vector<store::StepRecord> records_;
  std::vector<const store::StepHistory*> steps_;
  graph::PerTask<Note> notes_;
  std::vector<RerunReason> reasons_{RerunReason{}};
  std::set<std::pair<StepId, std::uint32_t>> needed_;  // The rows of tasks whose missing outputs are needed.
  std::vector<record::Kept> kept_;
  bool any_output_missing_ = false;
};

}  // namespace packrun::resume
