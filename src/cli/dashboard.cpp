#include "packrun/view/dashboard.h"

#include <fmt/core.h>

#include "cli/viewing.h"
#include "packrun/base/text.h"
#include "packrun/cli/common.h"

namespace packrun::cli {
namespace {

ExitStatus dashboard(const Arguments& arguments) {
  constexpr int kHighestPort = 65535;
  const int port = count_value(arguments, "--port", 0).value_or(0);
  if (port > kHighestPort) {
    throw UserError(fmt::format("there is no port {}", port), "give one from 1024 to 65535");
  }
  view::Observer observer = observe(arguments, true);
  warn_of_damage(observer.snapshot());
  view::Dashboard dashboard(std::move(observer), port);
  print_result(join(dashboard.directions(current_environment()), "\n") + "\n");
  dashboard.serve();
  fmt::print(stderr, "error: the dashboard's socket failed\n");
  return ExitStatus::failed;
}

Command describe_dashboard() {
  return {.name = "dashboard",
          .summary = "Serve the report live, with task logs, on this machine only",
          .positionals = {workflow_argument()},
          .options = {{"--port", "The port (default: a free one)", Option::Kind::value, "N"}, state_option()},
          .run = dashboard};
}

const Registration kDashboard(describe_dashboard);

}  // namespace
}  // namespace packrun::cli
