#include <fmt/core.h>

#include <algorithm>

#include "cli/selecting.h"
#include "cli/shell_syntax.h"
#include "cli/viewing.h"
#include "packrun/base/text.h"
#include "packrun/cli/common.h"
#include "packrun/store/state_folder.h"
#include "packrun/submit/shapes.h"

namespace packrun::cli {
namespace {

std::string step_line(const workflow::Step& step, const graph::StepBacklog& counts, std::size_t name_width) {
  const std::int64_t to_run = counts.waiting + counts.ready;
  std::string text = fmt::format("{:<{}}  {} to run", step.name(), name_width, count_of(to_run, "task"));
  if (counts.expansions > 0)
    text += to_run > 0 ? ", and more once its items are read" : " until its items are read";
  if (counts.done > 0) text += fmt::format(", {} done", counts.done);
  if (!step.item_resources.empty()) return text + "; resources by item\n";
  text += "; each " + count_of(step.resources.cpus, "CPU");
  if (step.resources.gpus > 0) text += ", " + count_of(step.resources.gpus, "GPU");
  return text + (step.resources.memory ? ", " + to_string(*step.resources.memory) : ", memory learned") +
         "\n";
}

void print_survey(const workflow::Workflow& workflow, const resume::DryRun& found) {
  std::size_t width = 0;
  for (const workflow::Step& step : workflow.steps) width = std::max(width, step.name().size());
  std::string text;
  std::int64_t remaining = 0;
  for (std::size_t i = 0; i < workflow.steps.size(); ++i) {
    text += step_line(workflow.steps[i], found.backlog[i], width);
    remaining += found.backlog[i].remaining();
  }
  for (const resume::RerunGroup& redo : found.reruns) text += to_string(redo) + "\n";
  if (!found.reruns.empty()) text += "--keep accepts done tasks as they are\n";
  print_result(text + printable(workflow.file) +
               (remaining > 0 ? " is ready to run\n" : ": nothing to do\n"));
}

ExitStatus check_workflow(const Arguments& arguments) {
  const workflow::Workflow workflow = load(arguments);
  Diagnostics found = workflow::find_unset_names(workflow, current_environment(), Severity::warning);
  for (Diagnostic& diagnostic : submit::check_job_settings(workflow)) found.push_back(std::move(diagnostic));
  for (Diagnostic& diagnostic : check_shell_syntax(workflow)) found.push_back(std::move(diagnostic));
  if (has_errors(found)) throw UserError(found);

  const store::History history = store::load_history(*store::real_disk(state_folder(arguments)));
  for (Diagnostic diagnostic : history.damage) {
    diagnostic.severity = Severity::warning;
    found.push_back(std::move(diagnostic));
  }
  if (const store::RunHistory* before = history.latest_run();
      before != nullptr && before->started.setup != workflow.setup) {
    found.push_back({.file = workflow.file,
                     .problem = "`setup` has changed since the last run, and done tasks stay done",
                     .fix = "to make them again, use --rerun",
                     .severity = Severity::warning});
  }
  for (const Diagnostic& diagnostic : found) fmt::print(stderr, "{}\n", to_string(diagnostic));

  if (arguments.has("--list")) {
    std::string names;
    resume::dry_run(workflow, history, selection(arguments),
                    [&](std::string_view name) { names.append(printable(name)).append("\n"); });
    print_result(names);
  } else {
    print_survey(workflow, resume::dry_run(workflow, history, selection(arguments)));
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
