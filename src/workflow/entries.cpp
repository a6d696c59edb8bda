#include "workflow/entries.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "packrun/base/text.h"
#include "packrun/workflow/bounds.h"

namespace packrun::workflow {
namespace {

std::string described(const Value& value) {
  if (value.kind == Value::Kind::table) return "a table";
  if (value.kind == Value::Kind::array) return "a list";
  return value.kind == Value::Kind::string ? "the text " + shown(value.text) : printable(value.text);
}

std::string fix_for_table(const std::string& parent, std::string_view key, const std::string& title) {
  if (parent == "[steps]") return "give each step a table, [steps.NAME], with run = 'COMMAND' beneath";
  if (parent == "[items]")
    return "give each set a table, [items.NAME], with a source such as glob = 'PATTERN' beneath";
  if (parent == "[jobs]") return "give each job a table, [jobs.NAME]; for a single one, use [job]";
  if (key == "where") return R"(give the values to keep, as in where = { sex = "F" })";
  return fmt::format("write {} in single brackets, with its keys beneath", title);
}

}  // namespace

void Entries::refuse_unknown_keys(Section section) const {
  const auto& keys = keys_of(section);
  for (const auto& value : all()) {
    if (std::find(keys.begin(), keys.end(), value.key) != keys.end()) continue;
    report_->error(value.line,
                   fmt::format("unknown key {}{}{}", shown(value.key), title_.empty() ? "" : " in ", title_),
                   fix_for_unknown_key(value.key, section));
  }
}

std::uint32_t Entries::line(std::string_view key) const {
  const Value* value = key.empty() ? nullptr : table_->find(key);
  return value != nullptr ? value->line : table_->line;
}

void Entries::error(std::string_view key, std::string_view problem, std::string fix) const {
  report_->error(line(key),
                 fmt::format("`{}`{}{} {}", printable(key), title_.empty() ? "" : " in ", title_, problem),
                 std::move(fix));
}

bool Entries::usable(std::string_view key, const Value& value) const {
  if (!value.is_scalar()) {
    error(key, fmt::format("has {} where a single value belongs", described(value)),
          key == "run" ? "write one string; several lines go in '''...'''"
                       : R"(write one value, with text in quotes: "...")");
  } else if (value.text.find('\0') != std::string::npos) {
    error(key, "holds a zero byte", "remove it; no command or path can hold one");
  } else if (value.text.size() > bounds::kTextLength) {
    error(key, fmt::format("is longer than the limit of {} bytes", bounds::kTextLength),
          "move the text to a file");
  } else {
    return true;
  }
  return false;
}

std::optional<std::string> Entries::scalar(std::string_view key) const {
  const Value* value = table_->find(key);
  if (value == nullptr || !usable(key, *value)) return std::nullopt;
  return value->text;
}

std::optional<std::vector<std::string>> Entries::list(std::string_view key) const {
  const Value* value = table_->find(key);
  if (value == nullptr) return std::nullopt;
  if (value->kind != Value::Kind::array) {
    return usable(key, *value) ? std::optional(std::vector{value->text}) : std::nullopt;
  }
  std::vector<std::string> texts;
  for (const auto& element : value->children) {
    if (!usable(key, element)) return std::nullopt;
    texts.push_back(element.text);
  }
  return texts;
}

std::optional<std::string> Entries::text(std::string_view key) const {
  const Value* value = table_->find(key);
  if (value == nullptr || !usable(key, *value)) return std::nullopt;
  if (value->kind != Value::Kind::string) {
    error(key, fmt::format("is {}, but must be text", value->text),
          fmt::format(R"(write "{}")", value->text));
  } else if (trim(value->text).empty()) {
    error(key, "is empty", "give it a value");
  } else {
    return value->text;
  }
  return std::nullopt;
}

std::string Entries::script(std::string_view key) const {
  const Value* value = table_->find(key);
  if (value != nullptr && value->is_scalar() && value->kind != Value::Kind::string)
    return text(key).value_or("");
  return join(list(key).value_or(std::vector<std::string>{}), "\n");
}

std::optional<bool> Entries::flag(std::string_view key) const {
  const Value* value = table_->find(key);
  if (value == nullptr) return std::nullopt;
  if (value->kind == Value::Kind::boolean) return value->text == "true";
  error(key, "is " + described(*value), "write true or false, without quotes");
  return std::nullopt;
}

std::optional<int> Entries::count(std::string_view key, int least) const {
  const Value* value = table_->find(key);
  if (value == nullptr || !usable(key, *value)) return std::nullopt;
  try {
    return parse_count(value->integer ? std::to_string(*value->integer) : value->text, least);
  } catch (const UserError& problem) {
    report_->adopt(problem, line(key), fmt::format("`{}`", printable(key)));
    return std::nullopt;
  }
}

std::optional<Duration> Entries::duration(std::string_view key) const {
  const auto written = scalar(key);
  try {
    if (written) return parse_duration(*written);
  } catch (const UserError& problem) {
    report_->adopt(problem, line(key), fmt::format("`{}`", key));
  }
  return std::nullopt;
}

std::optional<std::string> Entries::choice(std::string_view key,
                                           const std::vector<std::string>& choices) const {
  auto written = scalar(key);
  if (!written || std::find(choices.begin(), choices.end(), *written) != choices.end()) return written;
  error(key, "cannot be " + shown(*written), suggest(*written, choices, "choices"));
  return std::nullopt;
}

std::optional<Entries> Entries::table(std::string_view key) const {
  const Value* value = table_->find(key);
  if (value == nullptr) return std::nullopt;
  const std::string path = title_.empty() ? "" : title_.substr(1, title_.size() - 2) + ".";
  const std::string title = fmt::format("[{}{}]", path, printable(key));
  if (value->kind == Value::Kind::table) return Entries(*value, title, *report_);
  error(key, fmt::format("is {}, but must be a table", described(*value)), fix_for_table(title_, key, title));
  return std::nullopt;
}

Variables Entries::variables(std::string_view key) const {
  Variables result;
  const auto entries = table(key);
  if (!entries) return result;
  for (const auto& value : entries->all()) {
    if (!is_variable_name(value.key)) {
      entries->error(value.key, "cannot be a variable's name",
                     "use letters, digits and _, and no digit first");
    } else if (entries->usable(value.key, value)) {
      result.emplace_back(value.key, value.text);
    }
  }
  return result;
}

bool is_name_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

bool is_variable_name(std::string_view name) {
  return !name.empty() && std::isdigit(static_cast<unsigned char>(name.front())) == 0 &&
         std::all_of(name.begin(), name.end(), is_name_character);
}

bool is_plain_name(std::string_view name) {
  return !name.empty() && name.size() <= bounds::kNameLength && is_name_character(name.front()) &&
         std::all_of(name.begin(), name.end(),
                     [](char c) { return is_name_character(c) || c == '-' || c == '.'; });
}

int parse_count(std::string_view text, int least) {
  auto digits = trim(text);
  if (digits.ends_with(".0")) digits.remove_suffix(2);  // As pandas writes a column that has gaps.
  const auto number = parse_integer(digits);
  if (number && *number >= least && *number <= bounds::kCount) return static_cast<int>(*number);
  throw UserError(fmt::format("{} is not a usable count", shown(text)),
                  fmt::format("give a whole number from {} to {}", least, bounds::kCount));
}

}  // namespace packrun::workflow
