#include "packrun/workflow/shell_variables.h"

#include <algorithm>

#include "packrun/base/environment.h"

namespace packrun::workflow {
namespace {

bool is_comment(std::string_view line) {
  const auto first = line.find_first_not_of(" \t");
  return first != std::string_view::npos && line[first] == '#';
}

}  // namespace

ShellVariables scan_shell(std::string_view script) {
  ShellVariables found;
  bool binding = false;
  for (std::size_t at = 0; at < script.size();) {
    const auto before = script.substr(0, at);
    if ((at == 0 || before.ends_with('\n')) && is_comment(script.substr(at))) {
      at = script.find('\n', at);
      continue;
    }
    std::size_t end = at;
    while (end < script.size() && is_name_character(script[end])) ++end;
    const std::string word(script.substr(at, end - at));
    if (word.empty() && std::string_view(";\n|&<").find(script[at]) != std::string_view::npos)
      binding = false;
    if (before.ends_with('$') || before.ends_with("${")) {
      if (is_variable_name(word) && !before.ends_with("\\$")) found.read.insert(word);
    } else if (binding || (script.substr(end).starts_with('=') && !before.ends_with('-'))) {
      found.bound.insert(word);
    }
    if (word == "for" || word == "read" || word == "mapfile" || word == "local" || word == "getopts")
      binding = true;
    at = std::max(end, at + 1);
  }
  return found;
}

}  // namespace packrun::workflow
