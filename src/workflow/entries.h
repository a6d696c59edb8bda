#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "packrun/base/environment.h"
#include "packrun/base/units.h"
#include "workflow/document.h"
#include "workflow/keys.h"
#include "workflow/report.h"

namespace packrun::workflow {

/// Reads one table's values by type. A wrong value is reported and then reads as absent, so that one
/// pass finds every problem.
class Entries {
 public:
  /// `title` names the table in messages: `[steps.fit]`.
  Entries(const Value& table, std::string title, Report& report)
      : table_(&table), title_(std::move(title)), report_(&report) {}

  void refuse_unknown_keys(Section section) const;

  const std::vector<Value>& all() const { return table_->children; }
  const Value* find(std::string_view key) const { return table_->find(key); }
  bool has(std::string_view key) const { return table_->find(key) != nullptr; }
  /// The key's line, else the table's.
  std::uint32_t line(std::string_view key = {}) const;
  const std::string& title() const { return title_; }
  Report& report() const { return *report_; }
  /// Reports "`key` in [table] PROBLEM".
  void error(std::string_view key, std::string_view problem, std::string fix = {}) const;

  /// Any single value, as written.
  std::optional<std::string> scalar(std::string_view key) const;
  /// A list of single values, or one.
  std::optional<std::vector<std::string>> list(std::string_view key) const;
  /// A string that is not blank.
  std::optional<std::string> text(std::string_view key) const;
  /// Shell lines: one string or a list of them.
  std::string script(std::string_view key) const;
  std::optional<bool> flag(std::string_view key) const;
  std::optional<int> count(std::string_view key, int least) const;
  std::optional<Duration> duration(std::string_view key) const;
  std::optional<std::string> choice(std::string_view key, const std::vector<std::string>& choices) const;
  std::optional<Entries> table(std::string_view key) const;
  /// A table of environment variables, in file order.
  Variables variables(std::string_view key) const;

 private:
  bool usable(std::string_view key, const Value& value) const;

  const Value* table_;
  std::string title_;
  Report* report_;
};

bool is_name_character(char c);
bool is_variable_name(std::string_view name);
/// Whether `name` can be a step's, a counter's or a job's, which go into file names and task names.
bool is_plain_name(std::string_view name);
/// A whole number from `least` to bounds::kCount. Throws UserError.
int parse_count(std::string_view text, int least);

}  // namespace packrun::workflow
