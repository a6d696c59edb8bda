#include "packrun/view/tasks.h"

#include "cli/common/options.h"
#include "cli/common/output.h"

namespace packrun::cli {
namespace {

ExitStatus tasks(const Arguments& arguments) {
  const bool json = arguments.has("--json");
  const bool csv = arguments.has("--csv");
  if (json && csv) throw UserError("--json and --csv do not go together", "choose one");
  view::Observer observer = observe(arguments, false);
  const view::Snapshot snapshot = checked_snapshot(observer);
  const auto format = json ? view::TableFormat::json : csv ? view::TableFormat::csv : view::TableFormat::text;
  view::write_tasks(snapshot, format, arguments.has("--failed"), print_result);
  return ExitStatus::ok;
}

const Registration kTasks([] {
  return Command{.name = "tasks",
                 .summary = "List every task with its state, node, memory and time",
                 .positionals = {workflow_argument()},
                 .options = {{"--failed", "Only the failed tasks"},
                             json_option(),
                             {"--csv", "Print CSV"},
                             state_option()},
                 .run = tasks};
});

}  // namespace
}  // namespace packrun::cli
