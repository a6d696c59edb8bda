#include "cli/parser/command.h"

#include <algorithm>
#include <array>
#include <string_view>

namespace packrun::cli {
namespace {

std::vector<Command (*)()>& registered() {
  static std::vector<Command (*)()> describers;
  return describers;
}

}  // namespace

std::optional<std::string> Arguments::value(const std::string& name) const {
  const auto found = values(name);
  return found.empty() ? std::nullopt : std::optional(found.back());
}

std::vector<std::string> Arguments::values(const std::string& name) const {
  const auto found = given.find(name);
  return found == given.end() ? std::vector<std::string>{} : found->second;
}

Registration::Registration(Command (*describe)()) noexcept { registered().push_back(describe); }

std::vector<Command> all_commands() {
  // The order in which a user needs them. Commands that are not listed come last.
  constexpr std::array<std::string_view, 16> order{
      "init",   "import", "check", "plan", "run", "script", "submit",    "scale",
      "cancel", "status", "tasks", "log",  "why", "report", "dashboard", "nodes"};
  std::vector<Command> commands;
  for (const auto describe : registered()) commands.push_back(describe());
  const auto place = [&](const Command& c) { return std::find(order.begin(), order.end(), c.name); };
  std::stable_sort(commands.begin(), commands.end(),
                   [&](const Command& a, const Command& b) { return place(a) < place(b); });
  return commands;
}

}  // namespace packrun::cli
