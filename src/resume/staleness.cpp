#include "packrun/resume/staleness.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "packrun/base/ranges.h"
#include "packrun/graph/task_graph.h"

namespace packrun::resume {
namespace {

/// A file that cannot be looked at just now is not taken for missing.
bool is_missing(const std::string& path) {
  struct stat status {};
  return ::stat(path.c_str(), &status) != 0 && (errno == ENOENT || errno == ENOTDIR);
}

std::string normal_path(const std::string& path) {
  std::string text = std::filesystem::path(path).lexically_normal().string();
  if (text.size() > 1 && text.ends_with('/')) text.pop_back();
  return text;
}

Hash with_outputs_waived(Hash variables) { return hash_number(1, variables); }

Variables sorted_by_name(Variables variables) {
  std::ranges::sort(variables);
  return variables;
}

std::string text_change(const graph::TaskCatalog& catalog, StepId id, const record::RunStarted& run,
                        const store::StepRecord& then) {
  const workflow::Workflow& workflow = catalog.workflow();
  const workflow::Step& step = workflow.step(id);
  if (then.run != step.command.run) return "its `run` changed";
  if (then.setup != step.command.setup) return "its `setup` changed";
  if (sorted_by_name(then.env) != sorted_by_name(step.command.env)) return "its `env` changed";
  const auto each = transformed(step.each, [&](SetId set) { return workflow.set(set).name; });
  // In another order, a product's names stand for other tasks.
  if (each != then.each && std::ranges::is_permutation(each, then.each)) {
    return "the order of its `each` changed";
  }
  for (const auto& [name, text] : run.env) {
    const auto now = lookup(workflow.env, name);
    if (now != lookup(run.env, name))
      return fmt::format("{} {} [env] or --set", name, now ? "changed in" : "is gone from");
  }
  return {};
}

}  // namespace

std::optional<SavedResult> saved_result(const store::History& history, const store::StepHistory& step,
                                        std::uint32_t row) {
  const std::uint32_t last = step.tasks[row].last;
  if (last == store::kNone || history.attempts[last].ending != protocol::Ending::done) return std::nullopt;
  const store::AttemptRow& attempt = history.attempts[last];
  SavedResult result{attempt.run, attempt.number, attempt.fingerprint,
                     graph::result_stamp(step.name, step.items[row], attempt.generation, attempt.number)};
  if (const auto kept = step.kept.find(row); kept != step.kept.end() &&
                                             kept->second.number == attempt.number &&
                                             kept->second.generation >= attempt.generation) {
    result.run = kept->second.run;
    result.fingerprint = kept->second.fingerprint;
  }
  return result;
}

const Staleness::Comparison& Staleness::compare_text(const graph::TaskCatalog& catalog, StepId step,
                                                     std::uint32_t run) {
  const auto [entry, is_new] = comparisons_.try_emplace({step, run});
  if (is_new) {
    const record::RunStarted& started = history_->runs[run].started;
    const store::StepRecord* then = find_by(started.steps, catalog.step(step).name, &store::StepRecord::name);
    entry->second = then == nullptr ? Comparison{"the record of its definition is damaged"}
                                    : Comparison{text_change(catalog, step, started, *then), then};
  }
  return entry->second;
}

bool Staleness::has_same_definition(const graph::TaskCatalog& catalog, TaskId task,
                                    const store::AttemptRow& attempt) {
  const Comparison& text = compare_text(catalog, task.step, attempt.run);
  return text.change.empty() &&
         hash_variables(catalog, task, text.then->variables) == attempt.fingerprint.variables;
}

Staleness::Finding Staleness::examine(const graph::TaskCatalog& catalog, TaskId task,
                                      const SavedResult& result) {
  Finding finding;
  const Comparison& text = compare_text(catalog, task.step, result.run);
  bool waived = false;
  if (text.change.empty()) {
    const Hash variables = hash_variables(catalog, task, text.then->variables);
    const Hash then = result.fingerprint.variables;
    waived = then != variables && then == with_outputs_waived(variables);
    if (then != variables && !waived)
      finding.reason = {RerunCause::item_variable, "a variable of its item changed"};
  } else {
    finding.reason = {RerunCause::definition, text.change};
  }

  const protocol::StepCommand& command = catalog.workflow().step(task.step).command;
  if (command.inputs.empty() && command.outputs.empty()) return finding;
  const TaskFiles files = files_->files_of(catalog, task);
  if (!finding.reason && inputs_changed(files, result.fingerprint.inputs)) {
    finding.reason = {RerunCause::input, "an input changed"};
  }
  for (const std::string& output : files.outputs) {
    if (!is_missing(output)) continue;
    missing_outputs_.insert(normal_path(output));
    finding.output_missing = !waived;
  }
  return finding;
}

bool Staleness::inputs_changed(const TaskFiles& files, const InputFingerprint& then) const {
  // A task with no fingerprint ran before its step declared inputs.
  if (files.inputs.empty() || !files.knows_inputs || then == InputFingerprint{}) return false;
  if (fingerprint_inputs(files.inputs, files.outputs, ReadContents::no).times == then.times) return false;

  // Deleting an intermediate file costs nothing, also where it is an input.
  for (const std::string& input : files.inputs) {
    if (missing_outputs_.empty()) break;
    std::string path = normal_path(input);
    const auto beneath = missing_outputs_.lower_bound(path + '/');
    if (beneath != missing_outputs_.end() && beneath->starts_with(path + '/')) return false;
    for (; !path.empty(); path.resize(path.rfind('/'))) {
      if (missing_outputs_.contains(path)) return false;
    }
  }
  return fingerprint_inputs(files.inputs, files.outputs, ReadContents::yes).contents != then.contents;
}

store::TaskFingerprint Staleness::accept(const graph::TaskCatalog& catalog, TaskId task,
                                         const std::vector<std::string>& covered, bool waive_outputs) const {
  const Hash variables = hash_variables(catalog, task, covered);
  store::TaskFingerprint fingerprint{.variables = waive_outputs ? with_outputs_waived(variables) : variables};
  const TaskFiles files = files_->files_of(catalog, task);
  if (!files.inputs.empty() && files.knows_inputs) {
    fingerprint.inputs = fingerprint_inputs(files.inputs, files.outputs, ReadContents::yes);
  }
  return fingerprint;
}

}  // namespace packrun::resume
