#include "packrun/base/environment.h"

#include <unistd.h>

#include <algorithm>
#include <cctype>

#include "packrun/base/ranges.h"

namespace packrun {
namespace {

std::size_t name_length(std::string_view text) {
  if (text.empty() || std::isdigit(static_cast<unsigned char>(text.front())) != 0) return 0;
  return static_cast<std::size_t>(std::ranges::find_if_not(text, is_name_character) - text.begin());
}

}  // namespace

bool is_name_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

bool is_variable_name(std::string_view name) { return !name.empty() && name_length(name) == name.size(); }

bool mentions(std::string_view text, std::string_view name) {
  for (auto at = text.find(name); at != std::string_view::npos; at = text.find(name, at + 1)) {
    const std::size_t end = at + name.size();
    if ((at == 0 || !is_name_character(text[at - 1])) &&
        (end == text.size() || !is_name_character(text[end])))
      return true;
  }
  return false;
}

Environment current_environment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const auto equals = text.find('=');
    if (equals != std::string_view::npos)
      environment.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return environment;
}

std::optional<std::string> lookup(const Environment& environment, std::string_view name) {
  return value_at(environment, name);
}

std::optional<std::string> lookup(const Variables& variables, std::string_view name) {
  const auto found = std::find_if(variables.rbegin(), variables.rend(),
                                  [&](const auto& entry) { return entry.first == name; });
  return found == variables.rend() ? std::nullopt : std::optional(found->second);
}

Expanded expand(std::string_view text, const Resolver& resolve) {
  Expanded result;
  const auto substitute = [&](std::string_view name, std::size_t consumed) {
    if (const auto value = resolve(name)) {
      result.text += *value;
    } else {
      result.unset.emplace_back(name);
    }
    text.remove_prefix(consumed);
  };
  if (text == "~" || text.starts_with("~/")) substitute("HOME", 1);
  for (auto dollar = text.find('$'); dollar != std::string_view::npos; dollar = text.find('$')) {
    result.text += text.substr(0, dollar);
    text.remove_prefix(dollar + 1);
    const std::size_t braced = text.starts_with('{') ? name_length(text.substr(1)) : 0;
    if (braced > 0 && text.substr(braced + 1).starts_with('}')) {
      substitute(text.substr(1, braced), braced + 2);
    } else if (const std::size_t bare = name_length(text); bare > 0) {
      substitute(text.substr(0, bare), bare);
    } else {
      result.text += '$';
      if (text.starts_with('$')) text.remove_prefix(1);
    }
  }
  result.text += text;
  return result;
}

Expanded expand(std::string_view text, const Environment& environment, const Variables& first) {
  return expand(text, [&](std::string_view name) {
    auto value = lookup(first, name);
    return value ? value : lookup(environment, name);
  });
}

std::vector<std::string> names_in(std::string_view text) { return expand(text, Environment{}).unset; }

std::vector<std::string> expand_into(Environment& environment, const Variables& values) {
  std::vector<std::string> unset;
  for (const auto& [name, value] : values) {
    auto expanded = expand(value, environment);
    if (expanded.unset.empty()) environment[name] = std::move(expanded.text);
    unset.insert(unset.end(), expanded.unset.begin(), expanded.unset.end());
  }
  return unset;
}

}  // namespace packrun
