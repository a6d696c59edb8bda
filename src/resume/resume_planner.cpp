#include "packrun/resume/resume_planner.h"

#include <algorithm>

namespace packrun::resume {
namespace {

constexpr std::string_view kOutputMissing = "an output is missing";

}  // namespace

ResumePlanner::ResumePlanner(const workflow::Workflow& workflow, const store::History& history,
                             const FileFinder& files, ResumeOptions stance,
                             std::unique_ptr<graph::TaskGraph>& graph)
    : workflow_(&workflow),
      history_(&history),
      stance_(std::move(stance)),
      graph_(&graph),
      staleness_(history, files),
      only_("--only", stance_.selection.only),
      rerun_("--rerun", stance_.selection.rerun),
      keep_("--keep", stance_.selection.keep) {
  stance_.continues.resize(history.runs.size(), stance_.selection.leave_failed);
  build();
  // Which deleted files are needed depends on what must run, and making them again adds to that.
  if (any_output_missing_ && demand_missing_outputs()) build();

  Diagnostics problems;
  for (const Patterns* patterns : {&only_, &rerun_, &keep_})
    patterns->report_unused(live().catalog(), problems);
  if (!problems.empty()) throw UserError(problems);
}

void ResumePlanner::build() {
  graph_->reset();
  *graph_ = std::make_unique<graph::TaskGraph>(*workflow_, !only_.empty());
  const graph::TaskCatalog& catalog = live().catalog();
  records_ = step_records(catalog);
  steps_.clear();
  for (const graph::GraphStep& stage : catalog.steps()) steps_.push_back(history_->find_step(stage.name));
  notes_ = {};
  kept_.clear();
  // A reading adds tasks only to stages that come after it.
  for (const StepId step : catalog.order()) {
    notes_.cover({step, 0, catalog.size(step)});
    for (TaskId task{step, 0}; task.index < catalog.size(step); ++task.index) {
      locate(task);
      catalog.step(step).expands ? introduce_reading(task) : introduce_task(task, false);
    }
  }
  live().changes().blocked.clear();
  live().changes().restored.clear();
}

void ResumePlanner::introduce(const std::vector<graph::TaskRange>& spans) {
  for (const graph::TaskRange& span : spans) {
    notes_.cover(span);
    for (TaskId task{span.step, span.begin}; task.index < span.end; ++task.index) {
      locate(task);
      if (!live().catalog().step(span.step).expands) {
        introduce_task(task, true);
        continue;
      }
      if (only_.may_match_after(live().catalog(), task)) live().select(task);
      live().introduce(task);
    }
  }
}

void ResumePlanner::introduce_as(TaskId task, store::TaskState state, bool may_stay_done) {
  notes_.cover({task.step, task.index, task.index + 1});
  locate(task);
  const graph::TaskCatalog& catalog = live().catalog();
  const bool reads = catalog.step(task.step).expands.has_value();
  if (reads ? only_.may_match_after(catalog, task) : only_.match(catalog, task)) live().select(task);
  const std::uint32_t row = notes_[task].row;
  const auto result = row == store::kNone ? std::nullopt : result_of(*history_, *history_of(task.step), row);
  live().introduce(task, result && may_stay_done
                             ? std::optional(graph::PriorResult{result->fingerprint.parents, result->stamp})
                             : std::nullopt);
  if (result && state == store::TaskState::done) live().finish(task, result->stamp);
  if (state == store::TaskState::failed) live().fail(task);
}

void ResumePlanner::locate(TaskId task) {
  const store::StepHistory* step = history_of(task.step);
  if (step == nullptr) return;
  const std::string item = live().catalog().item(task);
  const bool in_place = task.index < step->items.size() && step->items[task.index] == item;
  notes_[task].row = in_place ? task.index : step->items.find(item).value_or(store::kNone);
}

std::optional<std::vector<workflow::Item>> ResumePlanner::recorded_items(TaskId reading) const {
  const SetId id = graph().catalog().step(reading.step).expands.value();
  const workflow::ItemSet& set = workflow_->set(id);
  const auto found = history_->items_read.find({set.name, graph().catalog().item(reading)});
  // The source may since have lost files that were only needed on the way, or gained later steps' outputs.
  if (found == history_->items_read.end() || found->second.source_text != set.source_text ||
      found->second.parents != graph().parents_stamp(reading)) {
    return std::nullopt;
  }
  return placed_items(*workflow_, id, found->second.items);
}

void ResumePlanner::introduce_reading(TaskId reading) {
  const graph::TaskCatalog& catalog = live().catalog();
  const auto items =
      live().parent_state(reading) == graph::ParentState::committed ? recorded_items(reading) : std::nullopt;
  if (!items) {
    if (only_.may_match_after(catalog, reading)) live().select(reading);
    rerun_.may_match_after(catalog, reading);
    keep_.may_match_after(catalog, reading);
  }
  live().introduce(reading);
  const std::uint32_t row = notes_[reading].row;
  if (items) {
    live().expand(reading, *items);
    live().finish(reading, 0);
  } else if (stance_.joins && row != store::kNone &&
             history_of(reading.step)->tasks[row].state == store::TaskState::failed) {
    live().fail(reading);
  }
}

void ResumePlanner::introduce_task(TaskId task, bool late) {
  const graph::TaskCatalog& catalog = live().catalog();
  if (only_.match(catalog, task)) live().select(task);
  Note& note = notes_[task];
  note.forced = rerun_.match(catalog, task);
  if (note.row == store::kNone) {
    keep_.match(catalog, task);
    return live().introduce(task);
  }
  const store::TaskRow& row = history_of(task.step)->tasks[note.row];
  const std::optional<SavedResult> result = result_of(*history_, *history_of(task.step), note.row);
  if (stance_.joins && !late && row.state != store::TaskState::dropped) return adopt(task, row, result);
  if (!result) {
    keep_.match(catalog, task);
    live().introduce(task);
    if (row.state == store::TaskState::failed && stance_.continues[row.run] && !note.forced)
      live().fail(task);
    note.forced = note.forced || row.forced;
    return;
  }
  const std::optional<graph::PriorResult> prior = judge(task, row, *result, late);
  live().introduce(task, prior);
  if (prior && live().phase(task) != graph::TaskPhase::done) note.reason = intern(kParentsChanged);
}

void ResumePlanner::adopt(TaskId task, const store::TaskRow& row, const std::optional<SavedResult>& result) {
  const bool may_stay =
      row.state == store::TaskState::pending && history_->text(row.reason) == kParentsChanged;
  introduce_as(task, row.state, may_stay);
  if (result && row.state == store::TaskState::pending)
    notes_[task].reason = intern(history_->text(row.reason));
}

std::optional<graph::PriorResult> ResumePlanner::judge(TaskId task, const store::TaskRow& row,
                                                       const SavedResult& result, bool late) {
  Note& note = notes_[task];
  const bool may_keep = keep_.match(live().catalog(), task);
  const Staleness::Finding finding = staleness_.examine(live().catalog(), task, result);
  if (note.forced) {
    note.reason = intern("--rerun asked for it");
    return std::nullopt;
  }
  // A later task of a reading cannot ask for its parents again, so it takes no chance.
  const bool is_end_product = finding.output_missing && !live().has_dependents(task);
  const bool demanded = (finding.output_missing && late) || demanded_.contains({task.step, note.row});
  note.output_missing = finding.output_missing && !is_end_product;
  any_output_missing_ = any_output_missing_ || note.output_missing;

  std::string_view change = finding.change;
  if (change.empty() && (is_end_product || demanded)) change = kOutputMissing;
  // A run that meant to make it again, and died, may have begun to overwrite its outputs.
  const std::string_view marked = row.state == store::TaskState::pending ? history_->text(row.reason) : "";
  if (change.empty() && !marked.empty() && marked != kParentsChanged &&
      (row.forced || !history_->runs[row.run].ended)) {
    change = marked;
  }

  const bool parents_differ = live().parent_state(task) == graph::ParentState::committed &&
                              live().parents_stamp(task) != result.fingerprint.parents;
  if (may_keep && !(demanded && !is_end_product) && (!change.empty() || parents_differ)) {
    return keep(task, result, is_end_product);
  }
  if (change.empty()) return graph::PriorResult{result.fingerprint.parents, result.stamp};
  note.reason = intern(change, finding.text_changed);
  note.forced = row.forced;
  return std::nullopt;
}

graph::PriorResult ResumePlanner::keep(TaskId task, const SavedResult& result, bool waive_outputs) {
  const graph::TaskCatalog& catalog = live().catalog();
  store::TaskFingerprint fingerprint =
      staleness_.accept(catalog, task, records_[index_of(task.step)].variables, waive_outputs);
  fingerprint.parents = live().parent_state(task) == graph::ParentState::committed
                            ? live().parents_stamp(task)
                            : result.fingerprint.parents;
  kept_.push_back({.step = static_cast<std::uint32_t>(task.step),
                   .item = catalog.item(task),
                   .number = result.number,
                   .fingerprint = fingerprint});
  return {fingerprint.parents, result.stamp};
}

bool ResumePlanner::demand_missing_outputs() {
  const graph::TaskGraph& all = graph();
  graph::PerTask<char> runs;
  std::vector<TaskId> queue;
  const auto will_run = [&](TaskId task) {
    if (all.is_selected(task) && std::exchange(runs[task], 1) == 0) queue.push_back(task);
  };
  for (const graph::TaskRange& span : all.catalog().ranges()) {
    runs.cover(span);
    for (TaskId task{span.step, 0}; task.index < span.end; ++task.index) {
      if (all.phase(task) <= graph::TaskPhase::ready) will_run(task);
    }
  }
  graph::TaskGraph::Walk walk(all);
  while (!queue.empty()) {
    const TaskId task = queue.back();
    queue.pop_back();
    walk.dependents(task, will_run);
    walk.parents(task, [&](TaskId parent) {
      if (!notes_[parent].output_missing) return;
      demanded_.insert({parent.step, notes_[parent].row});
      will_run(parent);
    });
  }
  return !demanded_.empty();
}

std::uint16_t ResumePlanner::intern(std::string_view reason, bool text_changed) {
  const auto found =
      std::find_if(reasons_.begin(), reasons_.end(), [&](const auto& each) { return each.first == reason; });
  if (found != reasons_.end()) return static_cast<std::uint16_t>(found - reasons_.begin());
  reasons_.emplace_back(reason, text_changed);
  return static_cast<std::uint16_t>(reasons_.size() - 1);
}

std::vector<RerunGroup> ResumePlanner::reruns() const {
  std::vector<RerunGroup> all;
  for (const graph::TaskRange& span : graph().catalog().ranges()) {
    std::map<std::uint16_t, RerunGroup> by_reason;
    for (TaskId task{span.step, 0}; task.index < span.end; ++task.index) {
      const std::uint16_t reason = notes_[task].reason;
      if (reason == 0 || !graph().is_selected(task) || graph().phase(task) > graph::TaskPhase::ready)
        continue;
      RerunGroup& redo = by_reason[reason];
      if (redo.count++ > 0) continue;
      redo = {graph().catalog().step(span.step).name, reasons_[reason].first, reasons_[reason].second, 1,
              graph().catalog().name(task)};
    }
    for (auto& entry : by_reason) all.push_back(std::move(entry.second));
  }
  return all;
}

}  // namespace packrun::resume
