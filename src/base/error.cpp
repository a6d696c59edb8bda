#include "packrun/base/error.h"

#include <fmt/core.h>

#include <algorithm>
#include <system_error>

namespace packrun {
namespace {

std::string join_lines(const Diagnostics& diagnostics) {
  std::string text;
  for (const auto& diagnostic : diagnostics) text += (text.empty() ? "" : "\n") + to_string(diagnostic);
  return text;
}

}  // namespace

std::string to_string(const Diagnostic& diagnostic) {
  std::string text = diagnostic.file;
  if (diagnostic.line > 0) text += fmt::format(":{}", diagnostic.line);
  if (!text.empty()) text += ": ";
  text += (diagnostic.severity == Severity::error ? "error: " : "warning: ") + diagnostic.problem;
  if (!diagnostic.fix.empty()) text += "\n  fix: " + diagnostic.fix;
  return text;
}

bool has_errors(const Diagnostics& diagnostics) {
  return std::any_of(diagnostics.begin(), diagnostics.end(),
                     [](const Diagnostic& d) { return d.severity == Severity::error; });
}

UserError::UserError(Diagnostics diagnostics)
    : std::runtime_error(join_lines(diagnostics)), diagnostics_(std::move(diagnostics)) {}

UserError::UserError(std::string problem, std::string fix)
    : UserError(Diagnostics{{.problem = std::move(problem), .fix = std::move(fix)}}) {}

void broken(std::string_view invariant) {
  throw std::logic_error(fmt::format("a bug in packrun: expected that {}", invariant));
}

std::string describe_errno(int error) { return std::generic_category().message(error); }

}  // namespace packrun
