#include "batch/commands.h"

#include <fmt/core.h>

#include <algorithm>

#include "packrun/base/text.h"

namespace packrun::batch {

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

bool mentions(std::string_view text, std::initializer_list<std::string_view> phrases) {
  return std::ranges::any_of(
      phrases, [&](std::string_view phrase) { return text.find(phrase) != std::string_view::npos; });
}

bool starts_with_any(std::string_view text, const std::vector<std::string_view>& prefixes) {
  return std::ranges::any_of(prefixes, [&](auto prefix) { return text.starts_with(prefix); });
}

std::string complaint(const CommandResult& result, std::initializer_list<std::string_view> harmless) {
  if (result.succeeded()) return {};
  // A site's submit filter may explain itself on standard output.
  const auto said = trim(trim(result.errors).empty() ? result.output : result.errors);
  if (said.empty()) return fmt::format("exit status {}, and no message", result.status.value_or(-1));
  std::vector<std::string> lines;
  for (const auto line : split(said, '\n')) {
    if (!mentions(line, harmless)) lines.push_back(printable(trim(line)));
  }
  return join(lines, "\n");
}

}  // namespace packrun::batch
