#include "packrun/view/tasks.h"

#include "cli/viewing.h"
#include "packrun/cli/common.h"

namespace packrun::cli {
namespace {

ExitStatus tasks(const Arguments& arguments) {
  const bool json = arguments.has("--json");
  const bool csv = arguments.has("--csv");
  if (json && csv) throw UserError("--json and --csv do not go together", "choose one");
  view::Observer observer = observe(arguments, false);
  const view::Snapshot snapshot = observer.snapshot();
  warn_of_damage(snapshot);
  const auto format = json ? view::TableFormat::json : csv ? view::TableFormat::csv : view::TableFormat::text;
  view::write_tasks(snapshot, format, arguments.has("--failed"), print_result);
  return ExitStatus::ok;
}

Command describe_tasks() {
  return {.name = "tasks",
          .summary = "List every task with its state, node, memory and time",
          .positionals = {workflow_argument()},
          .options = {{"--failed", "Only the failed tasks"},
                      {"--json", "Print JSON"},
                      {"--csv", "Print CSV"},
                      state_option()},
          .run = tasks};
}

const Registration kTasks(describe_tasks);

}  // namespace
}  // namespace packrun::cli
