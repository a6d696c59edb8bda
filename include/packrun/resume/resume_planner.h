#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string_view>
#include <vector>

#include "packrun/graph/task_graph.h"
#include "packrun/resume/dry_run.h"
#include "packrun/resume/patterns.h"
#include "packrun/resume/staleness.h"

namespace packrun::resume {

/// Why a task is pending that stays done if its parents turn out as they were.
constexpr std::string_view kParentsChanged = "the tasks that it waits for ran again or changed";

/// How a run comes to the state folder.
struct ResumeOptions {
  Selection selection;
  /// By History::runs: those whose failures stand, since this run continues their submission.
  std::vector<bool> continues;
  /// Live runs have already decided what runs again, and their records are taken as they are.
  bool joins = false;
};

/// Applies the rules for what runs again: makes the graph that a history leaves.
class ResumePlanner {
 public:
  /// What became of a task's record.
  struct Note {
    std::uint32_t row = store::kNone;  ///< In its step's history.
    std::uint16_t reason = 0;          ///< Why its result no longer stands; 0 if it does, or it has none.
    bool forced = false;
    bool output_missing = false;
  };

  /// Throws UserError for a pattern that matches nothing. `history` must outlive it, and `graph` may.
  ResumePlanner(const workflow::Workflow& workflow, const store::History& history, const FileFinder& files,
                ResumeOptions stance, std::unique_ptr<graph::TaskGraph>& graph);

  /// Introduces the tasks that a reading of this run brought.
  void introduce(const std::vector<graph::TaskRange>& spans);
  /// Introduces a task that another run's reading brought, in the state in which that run listed it.
  void introduce_as(TaskId task, store::TaskState state, bool may_stay_done);
  /// Whether the reading must be made, or what it found before still holds.
  std::optional<std::vector<workflow::Item>> recorded_items(TaskId reading) const;

  const store::History& history() const { return *history_; }
  const graph::TaskGraph& graph() const { return **graph_; }
  const Note& note(TaskId task) const { return notes_[task]; }
  const store::StepHistory* history_of(StepId step) const { return steps_[index_of(step)]; }
  std::string_view reason(const Note& note) const { return reasons_[note.reason].first; }
  Staleness& staleness() { return staleness_; }
  /// Those that `--keep` accepted since this was last called, without their generation.
  std::vector<record::Kept> take_kept() { return std::exchange(kept_, {}); }
  std::vector<RerunGroup> reruns() const;

 private:
  using Row = std::pair<StepId, std::uint32_t>;

  graph::TaskGraph& live() { return **graph_; }
  void build();
  void locate(TaskId task);
  void introduce_reading(TaskId reading);
  void introduce_task(TaskId task, bool late);
  void adopt(TaskId task, const store::TaskRow& row, const std::optional<SavedResult>& result);
  std::optional<graph::PriorResult> judge(TaskId task, const store::TaskRow& row, const SavedResult& result,
                                          bool late);
  graph::PriorResult keep(TaskId task, const SavedResult& result, bool waive_outputs);
  bool demand_missing_outputs();
  std::uint16_t intern(std::string_view reason, bool text_changed = false);

  const workflow::Workflow* workflow_;
  const store::History* history_;
  ResumeOptions stance_;
  std::unique_ptr<graph::TaskGraph>* graph_;
  Staleness staleness_;
  Patterns only_, rerun_, keep_;
  std::vector<store::StepRecord> records_;
  std::vector<const store::StepHistory*> steps_;
  graph::PerTask<Note> notes_;
  std::vector<std::pair<std::string, bool>> reasons_{{}};
  std::set<Row> demanded_;
  std::vector<record::Kept> kept_;
  bool any_output_missing_ = false;
};

}  // namespace packrun::resume
