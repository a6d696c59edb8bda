#include "batch/commands.h"

#include <fmt/core.h>

#include <algorithm>

#include "packrun/base/ranges.h"

namespace packrun::batch {

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::string complaint(const CommandResult& result, std::initializer_list<std::string_view> harmless) {
  if (result.succeeded()) return {};
  // A site's submit filter may explain itself on standard output.
  const auto said = trim(trim(result.errors).empty() ? result.output : result.errors);
  if (said.empty()) return fmt::format("exit status {}, and no message", result.status.value_or(-1));
  std::vector<std::string> lines;
  for (const auto line : split(said, '\n')) {
    if (!contains_any(line, harmless)) lines.push_back(printable(trim(line)));
  }
  return join(lines, "\n");
}

// sbatch and qsub read quotes, but inside them sbatch takes a backslash as an
// escape and qsub does not, so backslashes and quotes are escaped outside them.
std::string directive_word(std::string_view text) {
  if (!contains(shell_quote(text), "'")) return std::string(text);
  std::string quoted = "\"";
  for (const char c : text) quoted += c == '"' || c == '\\' ? fmt::format(R"("\{}")", c) : std::string(1, c);
  return quoted + '"';
}

std::string size_text(Bytes size, std::string_view mega, std::string_view giga) {
  const std::int64_t count = std::max<std::int64_t>((size + mib(1) - Bytes{1}).count() >> 20, 1);
  return count % 1024 == 0 ? fmt::format("{}{}", count / 1024, giga) : fmt::format("{}{}", count, mega);
}

std::string clock_text(std::chrono::seconds time) {
  return fmt::format("{:02}:{:02}:{:02}", time.count() / 3600, time.count() / 60 % 60, time.count() % 60);
}

}  // namespace packrun::batch
