#include "packrun/resume/result_reviewer.h"

#include <fmt/core.h>

#include <algorithm>

#include "packrun/base/files.h"
#include "packrun/base/ranges.h"
#include "packrun/base/text.h"
#include "packrun/resume/definition.h"
#include "packrun/resume/staleness.h"

namespace packrun::resume {

/// What is known of a result before anything is decided.
struct Findings {
  const graph::TaskGraph& graph;
  const workflow::Step& step;
  const Review& review;
  const ReviewTerms& terms;
  const Inspection* inspection;
  Verdict verdict;
  std::string cannot_run;  ///< Which path of an `if_exists`, its own or of those it needs, is gone.
  bool stays_skipped =
      false;  ///< The last run skipped it for that path, so others may have gone on without it.

  bool knows_parents() const { return graph.parent_state(review.task) == graph::ParentState::committed; }
  bool has_same_parents() const {
    return knows_parents() && graph.parents_stamp(review.task) == review.result.fingerprint.parents;
  }
  /// Its outputs may then be in any state, and it runs again whatever that is.
  bool is_half_remade() const { return review.result.details.remake.has_value(); }
  bool lacks_output() const {
    return !verdict.missing_outputs.empty() && !review.definition.outputs_waived && !is_half_remade();
  }
  bool lacks_end_product() const { return lacks_output() && !graph.has_dependents(review.task); }
  bool lacks_needed_output() const {
    return lacks_output() && terms.needs_outputs && !lacks_end_product() && cannot_run.empty();
  }
  std::string shown(const std::string& path) const {
    return std::string(portable_path(graph.catalog().workflow().folder, path));
  }
};

namespace {

/// The decision on a candidate for `--adopt`, unless it is adopted here and now.
std::optional<Decision> refuse_or_defer_adoption(const Findings& found) {
  if (found.graph.has_new_parent(found.review.task)) return Decision{{RerunCause::parents_changed}};
  const std::vector<std::string>& gone = found.verdict.missing_temp;
  if (found.inspection != nullptr) {
    const auto is_there = [](const InspectedFile& file) {
      return file.watched.role == protocol::FileRole::output && file.now.fingerprint.exists;
    };
    if (std::ranges::count_if(found.inspection->files, is_there) + std::ssize(gone) !=
        std::ssize(found.step.command.outputs))
      return Decision{{RerunCause::output_missing}};
  }
  if (!gone.empty() && found.terms.needs_temp) {
    return Decision{{RerunCause::temp},
                    {{DoubtKind::not_adopted,
                      fmt::format("its `temp` {} is gone, and a task that waits for it may have to run",
                                  found.shown(gone.front()))}}};
  }
  if (found.knows_parents() && found.inspection != nullptr) return std::nullopt;
  return Decision{.output_missing = !gone.empty()};
}

/// The first of the causes that apply, with those that say most before those that say little.
RerunReason choose_reason(const Findings& found) {
  const Verdict& verdict = found.verdict;
  if (found.terms.forced) return {RerunCause::forced, "--rerun asked for it"};
  if (found.stays_skipped) return {RerunCause::earlier_run, found.cannot_run};
  if (found.review.definition.reason) return found.review.definition.reason;
  if (verdict.code && !found.terms.code_is_doubt && verdict.reason.cause != RerunCause::definition)
    return verdict.code;
  if (!verdict.reason && (found.lacks_end_product() || found.lacks_needed_output()))
    return {RerunCause::output_missing,
            "an output is missing: " + found.shown(verdict.missing_outputs.front())};
  return verdict.reason;
}

/// Carries on what an earlier run had decided or begun. `row_reason` is the text of the row's.
void follow_earlier_run(const Findings& found, const store::TaskRow& row, std::string_view row_reason,
                        Decision& decision) {
  if (found.is_half_remade()) return;
  const bool was_to_run =
      row.state == store::TaskState::pending && row.reason != store::TextId{} && !row.may_stay_done;
  decision.overwritten =
      found.terms.may_be_overwritten && (was_to_run || found.lacks_output() || !found.verdict.edit.empty());
  if (!decision.reason && (decision.overwritten || (was_to_run && row.forced))) {
    decision.reason = {
        RerunCause::earlier_run,
        std::string(was_to_run ? row_reason : "a run died while it may have been writing its outputs")};
  }
}

/// Whether `--keep` has anything to accept, and may.
bool is_to_be_kept(const Findings& found, const store::AttemptDetails& details, const Decision& decision) {
  if (!found.terms.keep || found.terms.forced || found.stays_skipped || found.lacks_needed_output())
    return false;
  return decision.reason || !decision.doubts.empty() || (details.edit && details.edit->generation > 0) ||
         (found.knows_parents() && !found.has_same_parents());
}

/// For `--keep` and `--adopt`.
void accept_as_it_is(const Findings& found, store::AttemptDetails& details, Decision& decision) {
  decision = {.output_missing = decision.output_missing};
  details.outputs_waived |= found.lacks_end_product();
  details.left_outputs_untouched = false;
  details.item_place.reset();
  details.gather_order = 0;
  if (details.edit) details.edit = {.text = details.edit->text};
}

/// Whether the step has gained a `temp` that holds what its task may not have made. File times lag by a clock
/// tick, so a file from the task's first moment is kept too.
bool has_foreign_temp(const Findings& found) {
  return found.inspection != nullptr &&
         std::ranges::any_of(found.inspection->files, [&](const InspectedFile& file) {
           return file.is_temp && !file.is_recorded && file.now.fingerprint.exists &&
                  (!file.now.newest.empty() ||
                   file.now.fingerprint.newest_change < found.review.result.began);
         });
}

/// A task that lacks a path of its `if_exists` would be skipped, so other inputs only put its result in
/// doubt.
void note_if_it_cannot_run(Findings& found, const store::TaskRow& row, std::string_view row_reason) {
  if (found.inspection == nullptr) return;
  found.cannot_run = found.inspection->required.missing;
  if (found.cannot_run.empty()) {
    if (const auto parent = found.graph.lost_parent(found.review.task)) found.cannot_run = parent->why;
    return;
  }
  found.stays_skipped =
      !found.review.is_adoption && row.state == store::TaskState::skipped && row_reason == found.cannot_run;
  RerunReason& reason = found.verdict.reason;
  if (reason.cause != RerunCause::input && reason.cause != RerunCause::input_time) return;
  found.verdict.doubts.push_back(
      {DoubtKind::cannot_run_again, fmt::format("{}, and it cannot run again, since {}",
                                                std::exchange(reason, {}).text, found.cannot_run)});
}

/// One that is gone counts only if an attempt may have set it aside.
std::vector<std::uint32_t> edited_outputs(const Findings& found, const store::AttemptDetails& details) {
  std::vector<std::uint32_t> edited;
  if (!details.edit || found.inspection == nullptr) return edited;
  for (const InspectedFile& file : found.inspection->files) {
    const auto is_edit_of_it = [&](const store::FileRecord& record) {
      return record.edited && record.name == file.record.name;
    };
    if (file.watched.role == protocol::FileRole::output &&
        (file.now.fingerprint.exists || found.is_half_remade()) &&
        std::ranges::any_of(details.files, is_edit_of_it))
      edited.push_back(file.watched.index);
  }
  return edited;
}

graph::Remake remake_of(const Inspection& inspection, Hash parents, std::vector<std::uint32_t> edited,
                        bool gives_new_result) {
  graph::Remake remake{.parents = parents,
                       .code = inspection.code ? inspection.code->files : CodeList{},
                       .edited_outputs = std::move(edited),
                       .gives_new_result = gives_new_result};
  for (const InspectedFile& file : inspection.files) {
    if (file.watched.role != protocol::FileRole::output && file.excuse == InspectedFile::Excuse::none)
      remake.inputs.push_back({file.watched.role, file.watched.index, "", file.now.fingerprint});
  }
  return remake;
}

/// Has a result that stands make its `temp` again, if that is needed.
void decide_on_temp(const Findings& found, bool is_kept, store::AttemptDetails& details, Decision& decision) {
  if (found.inspection != nullptr) details.why_files_are_lost.clear();
  std::vector<std::uint32_t> edited = edited_outputs(found, details);
  if (decision.reason) {
    decision.overwritten = decision.overwritten || details.remake;
    details.remake.reset();
    // To make a deleted intermediate file for another task is no reason to overwrite an edit either.
    if (decision.reason.cause == RerunCause::output_missing && found.terms.needs_temp &&
        !decision.overwritten && !edited.empty())
      details.remake = remake_of(*found.inspection, decision.parents, std::move(edited), true);
    return;
  }
  decision.is_half_remade = details.remake.has_value();
  const std::vector<std::string>& gone = found.verdict.missing_temp;
  decision.temp_missing = !gone.empty();
  const bool gives_new_result =
      details.remake ? details.remake->gives_new_result : is_kept && decision.temp_missing;
  decision.output_missing = decision.output_missing || gives_new_result;
  if (!found.cannot_run.empty() && !decision.is_half_remade) {
    if (decision.temp_missing || decision.output_missing)
      decision.why_files_are_lost = details.why_files_are_lost = found.cannot_run;
    return;
  }
  if (!found.terms.needs_temp || !(decision.is_half_remade || decision.temp_missing)) return;
  if (found.inspection != nullptr && (!gives_new_result || !edited.empty()))
    details.remake = remake_of(*found.inspection, decision.parents, std::move(edited), gives_new_result);
  decision.reason = {RerunCause::temp, found.step.command.temp_count > 0
                                           ? "its `temp` is needed again"
                                           : "its deleted outputs are needed again"};
  if (decision.temp_missing) decision.reason.text.append(": ").append(found.shown(gone.front()));
}

}  // namespace

void offer_for_comparison(graph::TaskGraph& graph, TaskId task, const graph::Stamp& stamp,
                          const store::AttemptDetails& details) {
  const protocol::StepCommand& step = graph.catalog().workflow().step(task.step).command;
  // After an edit, some dependents may have read what the task made and others what the user did.
  if (!step.compare_outputs || details.edit) {
    return graph.compare_with(task, details.remake
                                        ? std::optional(graph::ComparedResult{stamp, {}, details.remake})
                                        : std::nullopt);
  }
  graph::ComparedResult before{stamp, {}, details.remake};
  for (const std::string& written : step.outputs) {
    const auto record =
        std::ranges::find_if(details.files, [name = short_hash(written)](const store::FileRecord& file) {
          return file.role == protocol::FileRole::output && file.name == name;
        });
    before.contents.push_back(record == details.files.end() ? 0 : record->fingerprint.exact_content());
  }
  graph.compare_with(task, std::move(before));
}

void ResultReviewer::note_edit(const graph::TaskGraph& graph, TaskId task, const store::OutputEdit& edit) {
  for (const graph::TaskGraph::GroupId& group : graph.groups_below(task)) {
    ParentEdit& latest = edits_[group];
    if (edit.generation > latest.generation)
      latest = {edit.generation, fmt::format("an output of {} {}", graph.catalog().name(task), edit.text)};
  }
}

void ResultReviewer::add_edit_doubts(const graph::TaskGraph& graph, const Review& review,
                                     const store::AttemptDetails& details, Doubts& doubts) const {
  if (details.edit && details.edit->is_outdated)
    return doubts.push_back(outdated_edit_doubt(details.edit->text));
  // A parent's comes first, since to run this task again would not undo it.
  std::vector<std::string> texts;
  if (!edits_.empty()) {
    for (const graph::TaskGraph::GroupId& group : graph.groups_above(review.task)) {
      const auto found = edits_.find(group);
      if (texts.empty() && found != edits_.end() && found->second.generation > review.result.settled)
        texts.push_back(found->second.text);
    }
  }
  if (details.edit && details.edit->generation > 0 && !graph.has_dependents(review.task))
    texts.push_back("its output " + details.edit->text);
  if (!texts.empty()) doubts.push_back({DoubtKind::output_edited, join(texts, ", and ")});
}

record::Kept ResultReviewer::kept_record(const graph::TaskGraph& graph, const Review& review,
                                         bool is_inspected) {
  const graph::TaskCatalog& catalog = graph.catalog();
  if (steps_.empty()) steps_ = step_records(catalog);
  const TaskId task = review.task;
  store::TaskFingerprint fingerprint = review.result.fingerprint;
  fingerprint.variables = hash_variables(catalog, task, steps_[index_of(task.step)].variables);
  if (graph.parent_state(task) == graph::ParentState::committed)
    fingerprint.parents = graph.parents_stamp(task);
  if (is_inspected) fingerprint.inputs = {fingerprint.inputs.size};
  return {.step = static_cast<std::uint32_t>(task.step),
          .item = catalog.item(task),
          .number = review.result.number,
          .fingerprint = fingerprint};
}

void ResultReviewer::add_doubts(const Findings& found, const store::AttemptDetails& details, Doubts& doubts) {
  const Verdict& verdict = found.verdict;
  doubts.insert(doubts.end(), verdict.doubts.begin(), verdict.doubts.end());
  if (verdict.code && found.terms.code_is_doubt)
    doubts.push_back({DoubtKind::code_edited, verdict.code.text});
  if (details.left_outputs_untouched) doubts.push_back(untouched_outputs_doubt());
  add_edit_doubts(found.graph, found.review, details, doubts);
  if (details.gather_order == 0 || !found.has_same_parents()) return;
  const Hash order = gather_orders_.of(found.graph, found.review.task, details);
  if (order == 0 || order == details.gather_order) return;
  const char* text = "its `$PACKRUN_DONE` now lists the tasks in another order";
  if (found.step.reads_input_list) text = "its `$PACKRUN_INPUTS` now lists other paths, or another order";
  if (GatherOrders::goes_by_members(found.graph.catalog().workflow(), found.step))
    text = found.step.reads_input_list ? "its group has other members, or its `$PACKRUN_INPUTS` other paths"
                                       : "its group has other members";
  doubts.push_back({DoubtKind::gather_order, text});
}

/// Brings the result's details up to date.
void ResultReviewer::amend(const Findings& found, bool is_kept, store::AttemptDetails& details,
                           Decision& decision) {
  if (found.inspection != nullptr) {
    if (auto code = take_in(*found.inspection, is_kept ? Accept::all : Accept::harmless, details))
      decision.records.emplace_back(record::Code{std::move(*code)});
  }
  if (decision.reason) return;
  const graph::TaskCatalog& catalog = found.graph.catalog();
  const TaskId task = found.review.task;
  if (found.step.params) details.params = hash_params(catalog, task, *found.step.params);
  if (!details.item_place) details.item_place = item_place(catalog, task);
  if (details.gather_order == 0 && (is_kept ? found.knows_parents() : found.has_same_parents()))
    details.gather_order = gather_orders_.of(found.graph, task, details);
}

Decision ResultReviewer::decide(graph::TaskGraph& graph, const Review& review, const store::TaskRow& row,
                                Inspection* inspection, const ReviewTerms& terms,
                                store::Generation generation) {
  const graph::TaskCatalog& catalog = graph.catalog();
  const TaskId task = review.task;
  const workflow::Step& step = catalog.workflow().step(task.step);
  if (inspection != nullptr) inspector_->explain(catalog, task, *inspection);
  Findings found{
      graph, step,       review,
      terms, inspection, inspection != nullptr ? judge(*inspection, catalog.workflow().folder) : Verdict{}};
  note_if_it_cannot_run(found, row, history_->text(row.reason));
  const Verdict& verdict = found.verdict;
  if (review.is_adoption) {
    if (auto decision = refuse_or_defer_adoption(found)) return std::move(*decision);
  }

  Decision decision{.reason = choose_reason(found),
                    .doubts = review.definition.doubts,
                    .output_missing = found.lacks_output() && !found.lacks_end_product(),
                    .parents = review.result.fingerprint.parents};
  follow_earlier_run(found, row, history_->text(row.reason), decision);

  store::AttemptDetails details = review.result.details;
  details.outputs_waived = review.definition.outputs_waived;
  details.has_foreign_temp |= has_foreign_temp(found);
  const bool was_tried_since =
      row.last != store::kNone && history_->attempts[row.last].ending != protocol::Ending::done;
  const bool may_have_begun_remake =
      found.is_half_remade() && (was_tried_since || terms.may_be_overwritten || terms.may_be_running);
  const bool is_edited = !verdict.edit.empty() && !decision.overwritten && !may_have_begun_remake;
  if (is_edited) details.edit = {generation, verdict.edit};
  add_doubts(found, details, decision.doubts);

  const bool is_kept = review.is_adoption || is_to_be_kept(found, details, decision);
  if (is_kept) accept_as_it_is(found, details, decision);
  // The record of a stale task matters only to what its next result is compared with.
  const bool is_amended =
      !decision.reason || (!decision.overwritten && (step.command.compare_outputs || !verdict.edit.empty()));
  if (is_amended) amend(found, is_kept, details, decision);
  for (store::FileRecord& file : details.files)
    file.edited |=
        is_edited && file.role == protocol::FileRole::output && contains(verdict.edited, file.name);
  std::optional<record::Kept> kept;
  if (is_kept) {
    kept = kept_record(graph, review, inspection != nullptr);
    kept->generation = generation;
    decision.parents = kept->fingerprint.parents;
  }
  decide_on_temp(found, is_kept || review.result.is_kept, details, decision);
  decision.has_foreign_temp = details.has_foreign_temp;
  decision.temp_is_gone = !decision.reason && verdict.missing_temp.size() == step.command.temp_count;
  if (is_kept ||
      ((is_amended || found.is_half_remade() || details.remake) && details != review.result.details)) {
    decision.records.emplace_back(record::Amended{generation, static_cast<std::uint32_t>(task.step),
                                                  catalog.item(task), review.result.number, details});
  }
  if (kept) decision.records.emplace_back(std::move(*kept));
  decision.edit = details.edit;
  if (!decision.why_files_are_lost.empty()) graph.note_lost_files(task, decision.why_files_are_lost);
  if (!decision.reason && details.edit) note_edit(graph, task, *details.edit);
  if (step.command.compare_outputs || details.remake)
    offer_for_comparison(graph, task, review.result.stamp, details);
  return decision;
}

}  // namespace packrun::resume
