#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "packrun/store/history.h"
#include "packrun/submit/submitted_jobs.h"

namespace packrun::view {

/// What every view is drawn from: the history, and what the history cannot know.
struct Snapshot {
  const store::History& history;
  std::string state_folder;
  std::string arguments;  ///< `spine.toml --state DIR`, quoted for a shell, for the commands we suggest.
  WallTime now;
  std::vector<bool> live;       ///< By run: it has not ended and is not known to be dead.
  submit::SubmittedJobs queue;  ///< Only jobs in which a run has yet to start.

  bool any_live() const;
  /// A run is live, or one is to come.
  bool is_active() const { return any_live() || !queue.jobs.empty(); }
  /// `packrun VERB spine.toml REST`
  std::string command(std::string_view verb, std::string_view rest = {}) const;
};

/// One task of the history. Valid until the history changes.
struct TaskView {
  const store::StepHistory* step = nullptr;
  std::string_view item;
  store::TaskState state = store::TaskState::pending;  ///< Never `running` if its run is dead.
  const store::AttemptRow* last = nullptr;
  std::string_view reason;  ///< Empty while it runs and once it is done.

  std::string name() const;
};

struct Counts {
  std::int64_t done = 0;
  std::int64_t failed = 0;
  std::int64_t running = 0;
  std::int64_t pending = 0;
  std::int64_t blocked = 0;

  void add(store::TaskState state);
  Counts& operator+=(const Counts& other);
  std::int64_t total() const { return done + failed + running + pending + blocked; }
  bool operator==(const Counts&) const = default;
};

/// A step of the workflow as it was last run.
struct StepView {
  const store::StepRecord* record = nullptr;
  const store::StepHistory* history = nullptr;  ///< Null until it has tasks.
};

/// The run whose steps are the workflow's. Null if nothing has run.
const store::RunHistory* defining_run(const store::History& history);
/// In the workflow's order, with the readings of item sets.
std::vector<StepView> steps_of(const store::History& history);
TaskView task_at(const Snapshot& snapshot, const store::StepHistory& step, std::uint32_t index);
/// Throws a UserError that suggests a name.
TaskView find_task(const Snapshot& snapshot, std::string_view name);

/// Visits the tasks that count: not dropped ones, and the reading of a set only if it failed.
template <class Visit>
void for_each_task(const Snapshot& snapshot, const StepView& step, Visit&& visit) {
  if (step.history == nullptr) return;
  for (std::uint32_t index = 0; index < step.history->tasks.size(); ++index) {
    const store::TaskState state = step.history->tasks[index].state;
    if (state == store::TaskState::dropped ||
        (step.record->is_expansion && state != store::TaskState::failed))
      continue;
    visit(task_at(snapshot, *step.history, index));
  }
}

template <class Visit>
void for_each_task(const Snapshot& snapshot, Visit&& visit) {
  for (const StepView& step : steps_of(snapshot.history)) for_each_task(snapshot, step, visit);
}

/// Oldest first.
std::vector<const store::AttemptRow*> attempts_of(const store::History& history, const TaskView& task);
/// Empty if the record of the node was lost.
std::string_view node_name(const store::History& history, const store::AttemptRow& attempt);
/// An attempt with no end on record is `lost` if its run is dead, and `none` while it runs.
protocol::Ending ending_of(const Snapshot& snapshot, const store::AttemptRow& attempt);
/// So far, if it has not ended. For a lost one, until its run's last sign of life.
Duration elapsed_of(const Snapshot& snapshot, const store::AttemptRow& attempt);
/// When the run ended, or else its last sign of life.
WallTime last_seen(const store::RunHistory& run);

/// The words that JSON uses: `done`, `timed_out`, `gpu`.
std::string_view name_of(store::TaskState state);
std::string_view name_of(protocol::Ending ending);
std::string_view name_of(graph::PendingReason wait);

}  // namespace packrun::view
