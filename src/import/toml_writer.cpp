#include "import/toml_writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "packrun/base/environment.h"
#include "packrun/base/ranges.h"
#include "packrun/base/text.h"
#include "packrun/workflow/bounds.h"

namespace packrun::import {

std::string toml_string(std::string_view text) {
  const auto lacks = [&](std::string_view part) { return !contains(text, part); };
  const auto lines = split(text, '\n');
  const bool plain = std::ranges::all_of(lines, [](auto line) { return printable(line) == line; });
  if (plain && text.ends_with('\n') && lacks("'''")) return fmt::format("'''\n{}'''", text);
  if (plain && lacks("\n") && lacks("'") && !(lacks("\"") && lacks("\\"))) return fmt::format("'{}'", text);
  return json_quote(text);  // JSON's escapes are TOML's too.
}

std::string toml_list(const std::vector<std::string>& texts) {
  std::string list = "[\n";
  for (const auto& text : texts) list += fmt::format("  {},\n", toml_string(text));
  return list + "]";
}

std::string unexpanded(std::string_view text) {
  std::string written;
  for (const char c : text) written.append(c == '$' ? 2 : 1, c);
  return written;
}

std::string step_name_for(const std::string& file) {
  std::string name = std::filesystem::path(file).stem().string().substr(0, workflow::bounds::kNameLength);
  std::ranges::replace_if(
      name, [](char c) { return !is_name_character(c) && c != '-'; }, '_');
  return workflow::is_plain_name(name) ? name : "main";
}

void TomlWriter::comment(std::string_view text) { text_ += fmt::format("# {}\n", printable(text)); }

void TomlWriter::table(std::string_view name) { text_ += fmt::format("\n[{}]\n", name); }

void TomlWriter::raw(std::string_view key, std::string_view value, std::string_view remark) {
  text_ += fmt::format("{} = {}{}{}\n", key, value, remark.empty() ? "" : "  # ", remark);
}

void TomlWriter::text(std::string_view key, std::string_view value, std::string_view remark) {
  if (!value.empty()) raw(key, toml_string(value), remark);
}

}  // namespace packrun::import
