#include "cli/shell_syntax.h"

#include <fmt/core.h>

#include "packrun/base/subprocess.h"
#include "packrun/base/text.h"

namespace packrun::cli {

Diagnostics check_shell_syntax(const workflow::Workflow& workflow) {
  Diagnostics found;
  const Environment environment{{"PATH", lookup(current_environment(), "PATH").value_or("")}};
  const auto check = [&](const std::string& script, const std::string& key, std::uint32_t line) {
    if (script.empty()) return;
    const CommandResult result = run_command({"bash", "-O", "extglob", "-n", "-c", "--", script}, environment,
                                             std::chrono::seconds{30});
    if (!result.status || result.succeeded()) return;
    std::string_view complaint = split(result.errors, '\n').front();
    if (const auto at = complaint.find("line "); at != std::string_view::npos) complaint.remove_prefix(at);
    found.push_back({workflow.file, line,
                     fmt::format("bash cannot read {}: its {}", key, printable(complaint)),
                     "check its quotes and brackets, and that each block is closed", Severity::warning});
  };
  check(workflow.setup, "`setup`", 0);
  for (const workflow::Step& step : workflow.steps) {
    const std::string place = fmt::format(" in [steps.{}]", step.name());
    check(step.command.setup, "`setup`" + place, step.line);
    check(step.command.run, "`run`" + place, step.line);
    check(step.command.finally, "`finally`" + place, step.line);
  }
  return found;
}

}  // namespace packrun::cli
