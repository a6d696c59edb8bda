#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string_view>
#include <vector>

#include "packrun/schedule/graph.h"
#include "packrun/state/survey.h"
#include "patterns.h"
#include "staleness.h"

namespace packrun {

/// Why a task is pending that stays done if its parents turn out as they were.
constexpr std::string_view kParentsChanged = "the tasks that it waits for ran again or changed";

/// How a run comes to the state folder.
struct Stance {
  Selection selection;
  /// By History::runs: those whose failures stand, since this run continues their submission.
  std::vector<bool> continues;
  /// Live runs have already decided what runs again, and their records are taken as they are.
  bool joins = false;
};

/// Applies the rules for what runs again: makes the graph that a history leaves.
class Resume {
 public:
  /// What became of a task's record.
  struct Note {
    std::uint32_t row = kNone;  ///< In its step's history.
    std::uint16_t reason = 0;   ///< Why its result no longer stands; 0 if it does, or it has none.
    bool forced = false;
    bool output_missing = false;
  };

  /// Throws UserError for a pattern that matches nothing. `history` must outlive it, and `graph` may.
  Resume(const Workflow& workflow, const History& history, const FileFinder& files, Stance stance,
         std::unique_ptr<Graph>& graph);

  /// Introduces the tasks that a reading of this run brought.
  void introduce(const std::vector<Span>& spans);
  /// Introduces a task that another run's reading brought, in the state in which that run listed it.
  void introduce_as(TaskId task, TaskState state, bool may_stay_done);
  /// Whether the reading must be made, or what it found before still holds.
  std::optional<std::vector<Item>> recorded_items(TaskId reading) const;

  const History& history() const { return *history_; }
  const Graph& graph() const { return **graph_; }
  const Note& note(TaskId task) const { return notes_[task]; }
  const StepHistory* history_of(StepId step) const { return steps_[index_of(step)]; }
  std::string_view reason(const Note& note) const { return reasons_[note.reason].first; }
  Staleness& staleness() { return staleness_; }
  /// Those that `--keep` accepted since this was last called, without their generation.
  std::vector<record::Kept> take_kept() { return std::exchange(kept_, {}); }
  std::vector<Redo> redos() const;

 private:
  using Row = std::pair<StepId, std::uint32_t>;

  Graph& live() { return **graph_; }
  void build();
  void locate(TaskId task);
  void introduce_reading(TaskId reading);
  void introduce_task(TaskId task, bool late);
  void adopt(TaskId task, const TaskRow& row, const std::optional<Result>& result);
  std::optional<Prior> judge(TaskId task, const TaskRow& row, const Result& result, bool late);
  Prior keep(TaskId task, const Result& result, bool waive_outputs);
  bool demand_missing_outputs();
  std::uint16_t intern(std::string_view reason, bool text_changed = false);

  const Workflow* workflow_;
  const History* history_;
  Stance stance_;
  std::unique_ptr<Graph>* graph_;
  Staleness staleness_;
  Patterns only_, rerun_, keep_;
  std::vector<StepRecord> records_;
  std::vector<const StepHistory*> steps_;
  PerTask<Note> notes_;
  std::vector<std::pair<std::string, bool>> reasons_{{}};
  std::set<Row> demanded_;
  std::vector<record::Kept> kept_;
  bool any_output_missing_ = false;
};

}  // namespace packrun
