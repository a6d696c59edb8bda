#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// Environment variables, and the substitution of `$name` in text.
namespace packrun {

using Environment = std::map<std::string, std::string, std::less<>>;
/// Names and values in order. Of a repeated name the last counts.
using Variables = std::vector<std::pair<std::string, std::string>>;

bool is_name_character(char c);
bool is_variable_name(std::string_view name);
/// Whether `text` holds `name` as a whole word.
bool mentions(std::string_view text, std::string_view name);

Environment current_environment();
std::optional<std::string> lookup(const Environment& environment, std::string_view name);
std::optional<std::string> lookup(const Variables& variables, std::string_view name);

struct Expanded {
  std::string text;                ///< An unset name is replaced by nothing.
  std::vector<std::string> unset;  ///< The names that had no value.
};

using Resolver = std::function<std::optional<std::string>(std::string_view name)>;

/// Replaces `$name`, `${name}` and a leading `~`, once. `$$` is a dollar sign, and so is a `$` that
/// starts no name.
Expanded expand(std::string_view text, const Resolver& resolve);
/// Looks each name up in `first`, and then in `environment`.
Expanded expand(std::string_view text, const Environment& environment, const Variables& first = {});
/// The names that expand() would look up.
std::vector<std::string> names_in(std::string_view text);

/// Expands `values` in order into `environment`, so that each sees those before it. One that needs an
/// unset name is left out, and the unset names are returned.
std::vector<std::string> expand_into(Environment& environment, const Variables& values);

}  // namespace packrun
