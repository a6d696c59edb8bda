#include "packrun/view/why.h"

#include "cli/common/options.h"
#include "cli/common/output.h"

namespace packrun::cli {
namespace {

ExitStatus why(const Arguments& arguments) {
  view::Observer observer = observe(arguments, true);
  const view::Snapshot snapshot = checked_snapshot(observer);
  const view::TaskView task = view::find_task(snapshot, arguments.text("TASK"));
  const Terminal terminal = output_terminal();
  print_result(arguments.has("--json") ? view::why_json(snapshot, task)
                                       : render(view::why_lines(snapshot, task, terminal), terminal));
  return ExitStatus::ok;
}

const Registration kWhy([] {
  return Command{.name = "why",
                 .summary = "Say why a task waits, failed or ran again",
                 .positionals = {workflow_argument(), task_argument()},
                 .options = {json_option(), state_option()},
                 .run = why};
});

}  // namespace
}  // namespace packrun::cli
