#include "packrun/view/why.h"

#include <unistd.h>

#include "cli/viewing.h"
#include "packrun/cli/common.h"

namespace packrun::cli {
namespace {

ExitStatus why(const Arguments& arguments) {
  view::Observer observer = observe(arguments, true);
  const view::Snapshot snapshot = observer.snapshot();
  warn_of_damage(snapshot);
  const view::TaskView task = view::find_task(snapshot, arguments.value("TASK").value_or(""));
  const Terminal terminal = detect_terminal(STDOUT_FILENO, current_environment());
  print_result(arguments.has("--json") ? view::why_json(snapshot, task)
                                       : render(view::why_lines(snapshot, task, terminal), terminal));
  return ExitStatus::ok;
}

Command describe_why() {
  return {.name = "why",
          .summary = "Say why a task waits, failed or ran again",
          .positionals = {workflow_argument(), task_argument()},
          .options = {{"--json", "Print JSON"}, state_option()},
          .run = why};
}

const Registration kWhy(describe_why);

}  // namespace
}  // namespace packrun::cli
