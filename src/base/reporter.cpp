#include "packrun/base/reporter.h"

#include <fmt/core.h>

#include <algorithm>

#include "packrun/base/text.h"

namespace packrun {
namespace {

constexpr std::size_t kMostShown = 100;

}  // namespace

void Reporter::error(std::uint32_t line, std::string problem, std::string fix) {
  add({file_, line, std::move(problem), std::move(fix), Severity::error});
}

void Reporter::warn(std::uint32_t line, std::string problem, std::string fix) {
  add({file_, line, std::move(problem), std::move(fix), Severity::warning});
}

void Reporter::add(const UserError& error, std::uint32_t line, std::string_view about) {
  for (Diagnostic diagnostic : error.diagnostics()) {
    if (diagnostic.file.empty()) {
      diagnostic.file = file_;
      diagnostic.line = line;
      if (!about.empty()) diagnostic.problem = fmt::format("{}: {}", about, diagnostic.problem);
    }
    add(std::move(diagnostic));
  }
}

bool Reporter::full() const { return errors_ > kMostShown; }

void Reporter::add(Diagnostic diagnostic) {
  const bool is_error = diagnostic.severity == Severity::error;
  const std::size_t count = is_error ? ++errors_ : ++warnings_;
  if (count <= kMostShown) {
    diagnostics_->push_back(std::move(diagnostic));
  } else if (count == kMostShown + 1) {
    const auto problem = fmt::format("further {} are not shown", is_error ? "errors" : "warnings");
    diagnostics_->push_back({file_, diagnostic.line, problem, "", diagnostic.severity});
  }
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t kLongest = 200;
  if (text.size() <= kLongest) return fmt::format("'{}'", printable(text));
  return fmt::format("'{}...'", printable(text.substr(0, kLongest)));
}

std::string suggest(std::string_view word, const std::vector<std::string>& choices, std::string_view plural) {
  constexpr std::size_t kMostListed = 40;
  if (const auto guess = closest(word, choices)) return fmt::format("did you mean `{}`?", printable(*guess));
  if (choices.empty()) return fmt::format("there are no {}", plural);
  std::vector<std::string> listed(choices.begin(),
                                  choices.begin() + static_cast<long>(std::min(choices.size(), kMostListed)));
  if (listed.size() < choices.size()) listed.emplace_back("...");
  return fmt::format("the {} are: {}", plural, printable(join(listed, ", ")));
}

}  // namespace packrun
