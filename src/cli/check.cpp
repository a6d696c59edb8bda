#include <fmt/core.h>

#include <algorithm>

#include "packrun/base/text.h"
#include "packrun/cli/common.h"
#include "packrun/jobs/shapes.h"
#include "packrun/state/store.h"
#include "selecting.h"
#include "shell_syntax.h"
#include "viewing.h"

namespace packrun::cli {
namespace {

std::string step_line(const Step& step, const StepBacklog& counts, std::size_t name_width) {
  const std::int64_t to_run = counts.waiting + counts.ready;
  std::string text = fmt::format("{:<{}}  {} to run", step.name(), name_width, count_of(to_run, "task"));
  if (counts.unlisted > 0)
    text += to_run > 0 ? ", and more once its items are read" : " until its items are read";
  if (counts.done > 0) text += fmt::format(", {} done", counts.done);
  if (!step.item_needs.empty()) return text + "; resources by item\n";
  text += "; each " + count_of(step.needs.cpus, "CPU");
  if (step.needs.gpus > 0) text += ", " + count_of(step.needs.gpus, "GPU");
  return text + (step.needs.memory ? ", " + to_string(*step.needs.memory) : ", memory learned") + "\n";
}

void print_survey(const Workflow& workflow, const Survey& found) {
  std::size_t width = 0;
  for (const Step& step : workflow.steps) width = std::max(width, step.name().size());
  std::string text;
  std::int64_t remaining = 0;
  for (std::size_t i = 0; i < workflow.steps.size(); ++i) {
    text += step_line(workflow.steps[i], found.backlog[i], width);
    remaining += found.backlog[i].remaining();
  }
  for (const Redo& redo : found.redos) text += to_string(redo) + "\n";
  if (!found.redos.empty()) text += "--keep accepts done tasks as they are\n";
  print_result(text + printable(workflow.file) +
               (remaining > 0 ? " is ready to run\n" : ": nothing to do\n"));
}

ExitStatus check_workflow(const Arguments& arguments) {
  const Workflow workflow = load(arguments);
  Diagnostics found = find_unset_names(workflow, current_environment(), Severity::warning);
  for (Diagnostic& diagnostic : check_job_settings(workflow)) found.push_back(std::move(diagnostic));
  for (Diagnostic& diagnostic : check_shell_syntax(workflow)) found.push_back(std::move(diagnostic));
  if (has_errors(found)) throw UserError(found);

  const History history = load_history(*real_disk(state_folder(arguments)));
  for (Diagnostic diagnostic : history.damage) {
    diagnostic.severity = Severity::warning;
    found.push_back(std::move(diagnostic));
  }
  if (const RunHistory* before = history.latest_run();
      before != nullptr && before->started.setup != workflow.setup) {
    found.push_back({.file = workflow.file,
                     .problem = "`setup` has changed since the last run, and done tasks stay done",
                     .fix = "to make them again, use --rerun",
                     .severity = Severity::warning});
  }
  for (const Diagnostic& diagnostic : found) fmt::print(stderr, "{}\n", to_string(diagnostic));

  if (arguments.has("--list")) {
    std::string names;
    survey(workflow, history, selection(arguments),
           [&](std::string_view name) { names.append(printable(name)).append("\n"); });
    print_result(names);
  } else {
    print_survey(workflow, survey(workflow, history, selection(arguments)));
  }
  return ExitStatus::ok;
}

Command describe_check() {
  Command command{.name = "check",
                  .summary = "Report every problem in a workflow, and what would run and why",
                  .positionals = {workflow_argument()},
                  .options = selection_options(),
                  .run = check_workflow};
  command.options.insert(
      command.options.end(),
      {{"--list", "Print only the names of the tasks that would run"}, set_option(), state_option()});
  return command;
}

const Registration kCheck(describe_check);

}  // namespace
}  // namespace packrun::cli
