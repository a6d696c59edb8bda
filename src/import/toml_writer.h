#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace packrun::import {

/// A TOML string, in the form that is easiest to read. `text` is UTF-8.
std::string toml_string(std::string_view text);
/// One string to a line.
std::string toml_list(const std::vector<std::string>& texts);
/// Text that packrun's expansion of paths and values turns back into `text`.
std::string unexpanded(std::string_view text);
/// A step's name, made from any file's.
std::string step_name_for(const std::string& file);

/// Builds a workflow file line by line.
class TomlWriter {
 public:
  void comment(std::string_view text);
  void table(std::string_view name);
  /// `value` is TOML already.
  void raw(std::string_view key, std::string_view value, std::string_view remark = {});
  /// Writes nothing for an empty value.
  void text(std::string_view key, std::string_view value, std::string_view remark = {});
  const std::string& result() const { return text_; }

 private:
  std::string text_;
};

}  // namespace packrun::import
