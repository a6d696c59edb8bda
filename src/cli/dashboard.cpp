#include "packrun/view/dashboard.h"

#include <fmt/core.h>

#include "cli/common/options.h"
#include "cli/common/output.h"
#include "packrun/base/text.h"

namespace packrun::cli {
namespace {

ExitStatus dashboard(const Arguments& arguments) {
  constexpr int kHighestPort = 65535;
  const int port = count_value(arguments, "--port", 0).value_or(0);
  if (port > kHighestPort) {
    throw UserError(fmt::format("there is no port {}", port), "give one from 1024 to 65535");
  }
  view::Observer observer = observe(arguments, true);
  checked_snapshot(observer);
  view::Dashboard dashboard(std::move(observer), port);
  print_result(join(dashboard.directions(current_environment()), "\n") + "\n");
  dashboard.serve();
  fmt::print(stderr, "error: the dashboard's socket failed\n");
  return ExitStatus::failed;
}

const Registration kDashboard([] {
  return Command{.name = "dashboard",
                 .summary = "Serve the report live, with task logs, on this machine only",
                 .positionals = {workflow_argument()},
                 .options = {{"--port", "The port (default: a free one)", "N"}, state_option()},
                 .run = dashboard};
});

}  // namespace
}  // namespace packrun::cli
