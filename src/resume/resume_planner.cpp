#include "packrun/resume/resume_planner.h"

#include <algorithm>

namespace packrun::resume {

using graph::TaskGraph;
using graph::TaskPhase;
using store::TaskState;

ResumePlanner::ResumePlanner(const workflow::Workflow& workflow, const store::History& history,
                             const FileFinder& files, ResumeOptions options)
    : workflow_(workflow),
      history_(history),
      options_(std::move(options)),
      staleness_(history, files),
      only_("--only", options_.selection.only),
      rerun_("--rerun", options_.selection.rerun),
      keep_("--keep", options_.selection.keep) {
  options_.continues.resize(history.runs.size(), options_.selection.leave_failed);
}

TaskGraph ResumePlanner::build_graph() {
  std::optional<TaskGraph> graph = introduce_all();
  // Which deleted files are needed depends on what must run, and making them again adds to that.
  if (any_output_missing_ && find_needed_outputs(*graph)) {
    graph.reset();  // Two graphs at once would double the peak of memory.
    graph = introduce_all();
  }
  Diagnostics problems;
  for (const Patterns* patterns : {&only_, &rerun_, &keep_})
    patterns->report_unused(graph->catalog(), problems);
  if (!problems.empty()) throw UserError(problems);
  return std::move(*graph);
}

TaskGraph ResumePlanner::introduce_all() {
  TaskGraph graph(workflow_, !only_.empty());
  const graph::TaskCatalog& catalog = graph.catalog();
  records_ = step_records(catalog);
  steps_.clear();
  for (const graph::GraphStep& step : catalog.steps()) steps_.push_back(history_.find_step(step.name));
  notes_ = {};
  kept_.clear();
  // An expansion adds tasks only to steps that come after it.
  for (const StepId step : catalog.order()) {
    notes_.cover(catalog.range(step));
    for (const TaskId task : catalog.range(step)) {
      find_row(catalog, task);
      catalog.step(step).expands ? introduce_expansion(graph, task) : introduce_task(graph, task, false);
    }
  }
  graph.changes().blocked.clear();
  graph.changes().restored.clear();
  return graph;
}

void ResumePlanner::introduce_late(TaskGraph& graph, TaskId task) {
  find_row(graph.catalog(), task);
  if (!graph.catalog().step(task.step).expands) return introduce_task(graph, task, true);
  if (only_.may_match_after(graph.catalog(), task)) graph.select(task);
  graph.introduce(task);
}

void ResumePlanner::introduce_as(TaskGraph& graph, TaskId task, TaskState state, bool may_stay_done) {
  const graph::TaskCatalog& catalog = graph.catalog();
  find_row(catalog, task);
  if (catalog.step(task.step).expands ? only_.may_match_after(catalog, task) : only_.match(catalog, task))
    graph.select(task);
  const std::uint32_t row = notes_[task].row;
  const auto result =
      row == store::kNone ? std::nullopt : saved_result(history_, *history_of(task.step), row);
  std::optional<graph::PriorResult> prior;
  if (result && may_stay_done) prior = {result->fingerprint.parents, result->stamp};
  graph.introduce(task, prior);
  if (result && state == TaskState::done) graph.finish(task, result->stamp);
  if (state == TaskState::failed) graph.fail(task);
}

void ResumePlanner::find_row(const graph::TaskCatalog& catalog, TaskId task) {
  notes_.cover(catalog.range(task.step));
  const store::StepHistory* step = history_of(task.step);
  if (step == nullptr) return;
  const std::string item = catalog.item(task);
  const bool in_place = task.index < step->items.size() && step->items[task.index] == item;
  notes_[task].row = in_place ? task.index : step->items.find(item).value_or(store::kNone);
}

std::optional<std::vector<workflow::Item>> ResumePlanner::recorded_items(const TaskGraph& graph,
                                                                         TaskId expansion) const {
  const SetId id = graph.catalog().step(expansion.step).expands.value();
  const workflow::ItemSet& set = workflow_.set(id);
  const auto found = history_.expansions.find({set.name, graph.catalog().item(expansion)});
  // The set is not read again: its source may since have lost intermediate files or gained later outputs.
  if (found == history_.expansions.end() || found->second.source_text != set.source_text ||
      found->second.parents != graph.parents_stamp(expansion)) {
    return std::nullopt;
  }
  return placed_items(workflow_, id, found->second.items);
}

void ResumePlanner::introduce_expansion(TaskGraph& graph, TaskId expansion) {
  const bool is_due = graph.parent_state(expansion) == graph::ParentState::committed;
  const auto items = is_due ? recorded_items(graph, expansion) : std::nullopt;
  if (!items) {
    if (only_.may_match_after(graph.catalog(), expansion)) graph.select(expansion);
    rerun_.may_match_after(graph.catalog(), expansion);
    keep_.may_match_after(graph.catalog(), expansion);
  }
  graph.introduce(expansion);
  const std::uint32_t row = notes_[expansion].row;
  if (items) {
    graph.expand(expansion, *items);
    graph.finish(expansion, 0);
  } else if (options_.joins && row != store::kNone &&
             history_of(expansion.step)->tasks[row].state == TaskState::failed) {
    graph.fail(expansion);
  }
}

void ResumePlanner::introduce_task(TaskGraph& graph, TaskId task, bool late) {
  const graph::TaskCatalog& catalog = graph.catalog();
  if (only_.match(catalog, task)) graph.select(task);
  Note& note = notes_[task];
  note.forced = rerun_.match(catalog, task);
  if (note.row == store::kNone) {
    keep_.match(catalog, task);
    return graph.introduce(task);
  }
  const store::TaskRow& row = history_of(task.step)->tasks[note.row];
  const std::optional<SavedResult> result = saved_result(history_, *history_of(task.step), note.row);
  if (options_.joins && !late && row.state != TaskState::dropped) {
    introduce_as(graph, task, row.state, recorded_reason(row).cause == RerunCause::parents);
    if (result) note.reason = intern(recorded_reason(row));
  } else if (result) {
    const std::optional<graph::PriorResult> prior = check_result(graph, task, row, *result, late);
    graph.introduce(task, prior);
    if (prior && graph.phase(task) != TaskPhase::done) note.reason = intern(kParentsChanged);
  } else {
    keep_.match(catalog, task);
    graph.introduce(task);
    if (row.state == TaskState::failed && options_.continues[row.run] && !note.forced) graph.fail(task);
    note.forced = note.forced || row.forced;
  }
}

RerunReason ResumePlanner::recorded_reason(const store::TaskRow& row) const {
  return row.state == TaskState::pending ? RerunReason::from_journal(history_.text(row.reason))
                                         : RerunReason{};
}

/// Returns the result if it stands, as far as can be told without the task's parents.
std::optional<graph::PriorResult> ResumePlanner::check_result(const TaskGraph& graph, TaskId task,
                                                              const store::TaskRow& row,
                                                              const SavedResult& result, bool late) {
  Note& note = notes_[task];
  const bool may_keep = keep_.match(graph.catalog(), task);
  auto [reason, output_missing] = staleness_.examine(graph.catalog(), task, result);
  if (note.forced) {
    note.reason = intern({RerunCause::forced, "--rerun asked for it"});
    return std::nullopt;
  }
  const bool is_end_product = output_missing && !graph.has_dependents(task);
  // Once the run is under way a dependent cannot have its parents run again, so a late task takes no chance.
  const bool is_needed = (output_missing && late) || needed_.contains({task.step, note.row});
  note.output_missing = output_missing && !is_end_product;
  any_output_missing_ = any_output_missing_ || note.output_missing;

  if (!reason && (is_end_product || is_needed)) reason = {RerunCause::output_missing, "an output is missing"};
  // A run that meant to run the task again, and died, may have begun to overwrite its outputs.
  if (!reason && recorded_reason(row).cause == RerunCause::earlier_run &&
      (row.forced || !history_.runs[row.run].ended)) {
    reason = recorded_reason(row);
  }

  const bool parents_differ = graph.parent_state(task) == graph::ParentState::committed &&
                              graph.parents_stamp(task) != result.fingerprint.parents;
  if (may_keep && !(is_needed && !is_end_product) && (reason || parents_differ))
    return keep(graph, task, result, is_end_product);
  if (!reason) return graph::PriorResult{result.fingerprint.parents, result.stamp};
  note.reason = intern(reason);
  note.forced = row.forced;
  return std::nullopt;
}

graph::PriorResult ResumePlanner::keep(const TaskGraph& graph, TaskId task, const SavedResult& result,
                                       bool waive_outputs) {
  store::TaskFingerprint fingerprint =
      staleness_.accept(graph.catalog(), task, records_[index_of(task.step)].variables, waive_outputs);
  const bool parents_known = graph.parent_state(task) == graph::ParentState::committed;
  fingerprint.parents = parents_known ? graph.parents_stamp(task) : result.fingerprint.parents;
  kept_.push_back({.step = static_cast<std::uint32_t>(task.step),
                   .item = graph.catalog().item(task),
                   .number = result.number,
                   .fingerprint = fingerprint});
  return {fingerprint.parents, result.stamp};
}

/// Finds the done tasks whose missing outputs are needed by a task that will run. False if there are none.
bool ResumePlanner::find_needed_outputs(const TaskGraph& graph) {
  graph::PerTask<char> runs;
  std::vector<TaskId> queue;
  const auto will_run = [&](TaskId task) {
    if (graph.is_selected(task) && std::exchange(runs[task], 1) == 0) queue.push_back(task);
  };
  for (const graph::TaskRange& range : graph.catalog().ranges()) {
    runs.cover(range);
    for (const TaskId task : range) {
      if (graph.phase(task) <= TaskPhase::ready) will_run(task);
    }
  }
  TaskGraph::Walk walk(graph);
  while (!queue.empty()) {
    const TaskId task = queue.back();
    queue.pop_back();
    walk.dependents(task, will_run);
    walk.parents(task, [&](TaskId parent) {
      if (!notes_[parent].output_missing) return;
      needed_.insert({parent.step, notes_[parent].row});
      will_run(parent);
    });
  }
  return !needed_.empty();
}

std::uint16_t ResumePlanner::intern(RerunReason reason) {
  const auto place = std::ranges::find(reasons_, reason.text, &RerunReason::text) - reasons_.begin();
  if (place == std::ssize(reasons_)) reasons_.push_back(reason);
  return static_cast<std::uint16_t>(place);
}

std::vector<RerunGroup> ResumePlanner::reruns(const TaskGraph& graph) const {
  std::vector<RerunGroup> all;
  for (const graph::TaskRange& range : graph.catalog().ranges()) {
    std::map<std::uint16_t, RerunGroup> by_reason;
    for (const TaskId task : range) {
      const std::uint16_t number = notes_[task].reason;
      if (number == 0 || !graph.is_selected(task) || graph.phase(task) > TaskPhase::ready) continue;
      RerunGroup& group = by_reason[number];
      if (group.count++ > 0) continue;
      const auto [cause, text] = reasons_[number];
      group = {graph.catalog().step(range.step).name, std::string(text), cause, 1,
               graph.catalog().name(task)};
    }
    for (auto& entry : by_reason) all.push_back(std::move(entry.second));
  }
  return all;
}

}  // namespace packrun::resume
