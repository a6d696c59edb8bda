#include "controller/journal_recorder.h"

#include <map>
#include <tuple>

namespace packrun::controller {
namespace {

/// Gathers marks of one generation into few records of bounded size.
class Marks {
 public:
  Marks(store::JournalWriter& journal, store::Generation generation)
      : journal_(&journal), generation_(generation) {}

  void add(std::string_view step, std::string item, store::TaskState state, std::string_view reason,
           bool forced) {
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
  store::JournalWriter* journal_;
  store::Generation generation_;
  record::Marked marked_;
};

store::TaskState state_for(graph::TaskPhase progress) {
  if (progress == graph::TaskPhase::done) return store::TaskState::done;
  if (progress == graph::TaskPhase::failed) return store::TaskState::failed;
  return progress == graph::TaskPhase::blocked ? store::TaskState::blocked : store::TaskState::pending;
}

}  // namespace

JournalRecorder::JournalRecorder(store::JournalWriter& journal, const graph::TaskGraph& graph,
                                 const std::vector<protocol::NodeInfo>& nodes)
    : journal_(&journal), graph_(&graph), nodes_(&nodes), steps_(resume::step_records(graph.catalog())) {}

void JournalRecorder::write_opening(resume::ResumePlanner& resume, store::Generation generation) {
  for (record::Kept& kept : resume.take_kept()) {
    kept.generation = generation;
    journal_->append(std::move(kept));
  }
  std::map<const store::StepHistory*, std::vector<bool>> current;
  for (const graph::TaskRange& span : graph_->catalog().ranges()) {
    if (graph_->catalog().step(span.step).expands) continue;
    write_states(resume, span, generation, true);
    const store::StepHistory* step = resume.history_of(span.step);
    if (step == nullptr) continue;
    std::vector<bool>& rows = current[step];
    rows.resize(step->tasks.size());
    for (TaskId task{span.step, 0}; task.index < span.end; ++task.index) {
      if (resume.note(task).row != store::kNone) rows[resume.note(task).row] = true;
    }
  }
  Marks marks(*journal_, generation);
  for (const store::StepHistory& step : resume.history().steps) {
    std::vector<bool>& rows = current[&step];
    rows.resize(step.tasks.size());
    for (std::uint32_t row = 0; row < rows.size(); ++row) {
      if (rows[row] || step.tasks[row].state == store::TaskState::dropped) continue;
      marks.add(step.name, std::string(step.items[row]), store::TaskState::dropped, {}, false);
    }
  }
  marks.flush();
}

void JournalRecorder::write_listing(resume::ResumePlanner& resume, const std::vector<graph::TaskRange>& spans,
                                    store::Generation generation) {
  for (record::Kept& kept : resume.take_kept()) {
    kept.generation = generation;
    journal_->append(std::move(kept));
  }
  for (const graph::TaskRange& span : spans) {
    if (!graph_->catalog().step(span.step).expands) write_states(resume, span, generation, false);
  }
}

void JournalRecorder::write_states(resume::ResumePlanner& resume, const graph::TaskRange& span,
                                   store::Generation generation, bool changes_only) {
  const graph::TaskCatalog& catalog = graph_->catalog();
  Marks marks(*journal_, generation);
  for (TaskId task{span.step, span.begin}; task.index < span.end; ++task.index) {
    const resume::ResumePlanner::Note& note = resume.note(task);
    const store::TaskState state = state_for(graph_->phase(task));
    const bool pending = state == store::TaskState::pending;
    std::string_view reason = pending ? resume.reason(note) : "";
    if (note.row != store::kNone) {
      const store::TaskRow& row = resume.history_of(span.step)->tasks[note.row];
      const bool left_out = row.state == store::TaskState::failed && !graph_->is_selected(task);
      // A stale task is marked by each run, since each may be the one that dies while overwriting it.
      const bool same = row.state == state && reason.empty() && row.forced == (pending && note.forced);
      if (changes_only && (same || left_out)) continue;
      if (state == store::TaskState::failed) reason = resume.history().text(row.reason);
    }
    marks.add(catalog.step(span.step).name, catalog.item(task), state, reason, pending && note.forced);
  }
  marks.flush();
}

void JournalRecorder::mark(const std::vector<TaskId>& tasks, store::TaskState state, std::string_view reason,
                           store::Generation generation) {
  Marks marks(*journal_, generation);
  for (const TaskId task : tasks) {
    const graph::GraphStep& stage = graph_->catalog().step(task.step);
    if (stage.expands && state != store::TaskState::failed) continue;
    marks.add(stage.name, graph_->catalog().item(task), state, reason, false);
  }
  marks.flush();
}

record::AttemptStart JournalRecorder::launch_of(const scheduler::Attempt& attempt) const {
  const TaskId task = attempt.id.task;
  std::string gpus;
  for (const std::uint32_t device : attempt.reservation.devices) {
    if (!gpus.empty()) gpus += ',';
    gpus += (*nodes_)[index_of(attempt.node)].devices[device].id;
  }
  return {
      .generation = attempt.generation,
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
      .fingerprint = {resume::hash_variables(graph_->catalog(), task, steps_[index_of(task.step)].variables),
                      attempt.parents, attempt.ended.inputs}};
}

void JournalRecorder::write_began(const scheduler::Attempt& attempt) {
  journal_->append(record::Began{launch_of(attempt)});
}

void JournalRecorder::write_ended(const scheduler::Attempt& attempt) {
  const report::Ended& ended = attempt.ended;
  store::TaskState state = attempt.disposition == scheduler::Disposition::done ? store::TaskState::done
                                                                               : store::TaskState::pending;
  if (attempt.disposition == scheduler::Disposition::failed) state = store::TaskState::failed;
  journal_->append(record::Ended{launch_of(attempt), ended.ending, state, ended.exit_code, ended.reason,
                                 ended.elapsed, ended.cpu_time, ended.peak, ended.gpu_peak});
}

}  // namespace packrun::controller
