#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "packrun/workflow/load.h"
#include "support/catch.h"
#include "support/temp_dir.h"

using Strings = std::vector<std::string>;

/// A folder in which to load `study.toml`.
class Project : public TempDir {
 public:
  packrun::workflow::LoadOptions options{.environment = {{"HOME", "/home/me"}}};
  packrun::Diagnostics warnings;

  packrun::workflow::Workflow load(std::string_view text) {
    warnings.clear();
    return packrun::workflow::load_workflow(write("study.toml", text), options, warnings);
  }

  /// Loads one set, `s`, from the keys given, which start on line 2.
  packrun::workflow::Workflow load_set(const std::string& keys) { return load(with_set(keys)); }
  Strings ids(const std::string& keys) { return ids_of(load_set(keys).sets.front().items); }

  /// Everything that loading reports, as it is printed, without the folder's path.
  std::string messages(std::string_view text) {
    try {
      load(text);
    } catch (const packrun::UserError& error) {
      return printed(error.diagnostics());
    }
    return printed(warnings);
  }
  std::string set_messages(const std::string& keys) { return messages(with_set(keys)); }

  std::string printed(const packrun::Diagnostics& diagnostics) const {
    std::string text;
    for (const auto& diagnostic : diagnostics) text += packrun::to_string(diagnostic) + "\n";
    const std::string prefix = path() + "/";
    for (auto at = text.find(prefix); at != std::string::npos; at = text.find(prefix))
      text.erase(at, prefix.size());
    return text;
  }

  static Strings ids_of(const packrun::workflow::Items& items) {
    Strings found;
    for (std::uint32_t item = 0; item < items.size(); ++item) found.emplace_back(items.id(item));
    return found;
  }

  static packrun::Variables variables_of(const packrun::workflow::Items& items, std::uint32_t item) {
    packrun::Variables variables;
    items.append_variables(item, variables);
    return variables;
  }

 private:
  static std::string with_set(const std::string& keys) {
    return "[items.s]\n" + keys + "\n[steps.a]\neach = 's'\nrun = 'true'\n";
  }
};

/// An input, and the start of its first message: place and severity, and parts of the problem and the fix.
struct ExpectedMessage {
  std::string input;
  std::string place;
  std::string problem;
  std::string fix;

  void check(const std::string& messages) const {
    CAPTURE(input.substr(0, 400), messages);
    const auto fix_begins = messages.find("\n  fix: ");
    REQUIRE(fix_begins != std::string::npos);
    CHECK(messages.starts_with(place + ": "));
    CHECK(contains(messages.substr(0, fix_begins), problem));
    CHECK(contains(messages.substr(fix_begins, messages.find('\n', fix_begins + 1) - fix_begins), fix));
  }
};

inline std::string repeated(std::string_view text, std::size_t count) {
  std::string result;
  for (std::size_t i = 0; i < count; ++i) result += text;
  return result;
}
