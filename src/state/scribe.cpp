#include "scribe.h"

#include <map>
#include <tuple>

namespace packrun {
namespace {

/// Gathers marks of one generation into few records of bounded size.
class Marks {
 public:
  Marks(JournalWriter& journal, Generation generation) : journal_(&journal), generation_(generation) {}

  void add(std::string_view step, std::string item, TaskState state, std::string_view reason, bool forced) {
    constexpr std::size_t kMostItems = 10'000;
    // Only neighbours are joined, so that tasks are listed in their order.
    if (marked_.items.size() >= kMostItems ||
        std::tie(marked_.step, marked_.state, marked_.reason, marked_.forced) !=
            std::tie(step, state, reason, forced)) {
      flush();
      marked_ = {generation_, std::string(step), {}, state, std::string(reason), forced};
    }
    marked_.items.push_back(std::move(item));
  }

  void flush() {
    if (!marked_.items.empty()) journal_->append(std::exchange(marked_, {}));
  }

 private:
  JournalWriter* journal_;
  Generation generation_;
  record::Marked marked_;
};

TaskState state_for(Progress progress) {
  if (progress == Progress::done) return TaskState::done;
  if (progress == Progress::failed) return TaskState::failed;
  return progress == Progress::blocked ? TaskState::blocked : TaskState::pending;
}

}  // namespace

Scribe::Scribe(JournalWriter& journal, const Graph& graph, const std::vector<NodeInfo>& nodes)
    : journal_(&journal), graph_(&graph), nodes_(&nodes), steps_(step_records(graph.catalog())) {}

void Scribe::write_opening(Resume& resume, Generation generation) {
  for (record::Kept& kept : resume.take_kept()) {
    kept.generation = generation;
    journal_->append(std::move(kept));
  }
  std::map<const StepHistory*, std::vector<bool>> current;
  for (const Span& span : graph_->catalog().spans()) {
    if (graph_->catalog().stage(span.step).reads) continue;
    write_states(resume, span, generation, true);
    const StepHistory* step = resume.history_of(span.step);
    if (step == nullptr) continue;
    std::vector<bool>& rows = current[step];
    rows.resize(step->tasks.size());
    for (TaskId task{span.step, 0}; task.index < span.end; ++task.index) {
      if (resume.note(task).row != kNone) rows[resume.note(task).row] = true;
    }
  }
  Marks marks(*journal_, generation);
  for (const StepHistory& step : resume.history().steps) {
    std::vector<bool>& rows = current[&step];
    rows.resize(step.tasks.size());
    for (std::uint32_t row = 0; row < rows.size(); ++row) {
      if (rows[row] || step.tasks[row].state == TaskState::dropped) continue;
      marks.add(step.name, std::string(step.items[row]), TaskState::dropped, {}, false);
    }
  }
  marks.flush();
}

void Scribe::write_listing(Resume& resume, const std::vector<Span>& spans, Generation generation) {
  for (record::Kept& kept : resume.take_kept()) {
    kept.generation = generation;
    journal_->append(std::move(kept));
  }
  for (const Span& span : spans) {
    if (!graph_->catalog().stage(span.step).reads) write_states(resume, span, generation, false);
  }
}

void Scribe::write_states(Resume& resume, const Span& span, Generation generation, bool changes_only) {
  const Catalog& catalog = graph_->catalog();
  Marks marks(*journal_, generation);
  for (TaskId task{span.step, span.begin}; task.index < span.end; ++task.index) {
    const Resume::Note& note = resume.note(task);
    const TaskState state = state_for(graph_->progress(task));
    const bool pending = state == TaskState::pending;
    std::string_view reason = pending ? resume.reason(note) : "";
    if (note.row != kNone) {
      const TaskRow& row = resume.history_of(span.step)->tasks[note.row];
      const bool left_out = row.state == TaskState::failed && !graph_->wanted(task);
      // A stale task is marked by each run, since each may be the one that dies while overwriting it.
      const bool same = row.state == state && reason.empty() && row.forced == (pending && note.forced);
      if (changes_only && (same || left_out)) continue;
      if (state == TaskState::failed) reason = resume.history().text(row.reason);
    }
    marks.add(catalog.stage(span.step).name, catalog.item(task), state, reason, pending && note.forced);
  }
  marks.flush();
}

void Scribe::mark(const std::vector<TaskId>& tasks, TaskState state, std::string_view reason,
                  Generation generation) {
  Marks marks(*journal_, generation);
  for (const TaskId task : tasks) {
    const Stage& stage = graph_->catalog().stage(task.step);
    if (stage.reads && state != TaskState::failed) continue;
    marks.add(stage.name, graph_->catalog().item(task), state, reason, false);
  }
  marks.flush();
}

record::Launch Scribe::launch_of(const Attempt& attempt) const {
  const TaskId task = attempt.id.task;
  std::string gpus;
  for (const std::uint32_t device : attempt.reservation.devices) {
    if (!gpus.empty()) gpus += ',';
    gpus += (*nodes_)[index_of(attempt.node)].devices[device].id;
  }
  return {.generation = attempt.generation,
          .step = static_cast<std::uint32_t>(task.step),
          .item = graph_->catalog().item(task),
          .number = attempt.id.number,
          .node = static_cast<std::uint32_t>(attempt.node),
          .cpus = attempt.reservation.cpus,
          .budget = attempt.reservation.memory,
          .gpus = std::move(gpus),
          .gpu_budget = attempt.reservation.gpu_memory,
          .at = attempt.began,
          .log = attempt.ended.log,
          .fingerprint = {hash_variables(graph_->catalog(), task, steps_[index_of(task.step)].variables),
                          attempt.parents, attempt.ended.inputs}};
}

void Scribe::write_began(const Attempt& attempt) { journal_->append(record::Began{launch_of(attempt)}); }

void Scribe::write_ended(const Attempt& attempt) {
  const report::Ended& ended = attempt.ended;
  TaskState state = attempt.fate == Fate::done ? TaskState::done : TaskState::pending;
  if (attempt.fate == Fate::failed) state = TaskState::failed;
  journal_->append(record::Ended{launch_of(attempt), ended.ending, state, ended.exit_code, ended.reason,
                                 ended.elapsed, ended.cpu_time, ended.peak, ended.gpu_peak});
}

}  // namespace packrun
