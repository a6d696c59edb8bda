#include "packrun/view/status.h"

#include <algorithm>

#include "cli/common/options.h"
#include "cli/common/output.h"

namespace packrun::cli {
namespace {

ExitStatus status(const Arguments& arguments) {
  const bool watch = arguments.has("--watch");
  const auto interval = duration_value(arguments, "--interval");
  if (watch && arguments.has("--json"))
    throw UserError("--watch and --json do not go together", "choose one");
  if (interval && !watch) throw UserError("--interval needs --watch");
  view::Observer observer = observe(arguments, true);
  if (watch) {
    constexpr Duration kShortest = std::chrono::milliseconds(100);
    view::watch_status(observer, std::max(interval.value_or(std::chrono::seconds(1)), kShortest));
  } else if (arguments.has("--json")) {
    print_result(view::status_json(observer.snapshot()));
  } else {
    const Terminal terminal = output_terminal();
    print_result(render(view::status_lines(observer.snapshot(), terminal), terminal));
  }
  return ExitStatus::ok;
}

const Registration kStatus([] {
  return Command{.name = "status",
                 .summary = "Show progress, jobs, nodes and failures",
                 .positionals = {workflow_argument()},
                 .options = {{"-w,--watch", "Refresh in place until no job is running or queued"},
                             {"--interval", "Time between refreshes (default: 1s)", "TIME"},
                             json_option(),
                             state_option()},
                 .run = status};
});

}  // namespace
}  // namespace packrun::cli
