#include "import/importers.h"

#include <fmt/core.h>

#include <array>
#include <map>
#include <utility>

#include "packrun/base/ranges.h"
#include "packrun/base/text.h"
#include "packrun/base/text_file.h"
#include "packrun/workflow/bounds.h"
#include "packrun/workflow/items.h"
#include "packrun/workflow/shell_words.h"

namespace packrun::import {
namespace {

/// Whether a line does nothing but prepare its shell for the lines below.
bool only_prepares(std::string_view line) {
  constexpr std::array kCommands{"cd", "module", "ml", "export", "source", ".", "set", "ulimit", "umask"};
  if (line.find_first_of(";&|") != std::string_view::npos) return false;
  const auto given = words(line);
  if (given.size() == 1) return contains(line, '=') && is_variable_name(split(line, '=').front());
  return given[1] == "activate" || contains(kCommands, given[0]);
}

/// A block of several lines is known by its end.
bool ends_a_block(std::string_view line) {
  const auto first = words(line).front();
  return first == "done" || first == "fi" || first == "esac" || first == "}" || line == "EOF";
}

class CommandList {
 public:
  explicit CommandList(Reporter& report) : report_(report) {}

  void add(std::string_view line, std::uint32_t number) {
    if (ends_a_block(line)) {
      report_.error(number, fmt::format("{} is not a command by itself", excerpt(line)),
                    "write one whole command on each line, or start from `packrun init`");
    } else if (only_prepares(line)) {
      add_preparation(line, number);
    } else if (line != "wait") {
      add_command(line, number);
    } else {
      last_wait_ = number;
    }
  }

  const std::vector<std::string>& preparation() const { return preparation_; }
  const std::vector<std::string>& commands() const { return commands_; }

 private:
  void add_preparation(std::string_view line, std::uint32_t number) {
    if (commands_.empty()) {
      preparation_.emplace_back(line);
      return;
    }
    report_.error(number,
                  fmt::format("{} would not reach the commands below it, which run apart", excerpt(line)),
                  "join it to each of them with &&, or move it to the top of the file");
  }

  void add_command(std::string_view line, std::uint32_t number) {
    if (last_wait_ > 0) {
      report_.warn(std::exchange(last_wait_, 0), "`wait` is not carried over: the commands run in any order",
                   "if those below need those above, make them two steps with `after`");
    }
    // A task ends with its shell, and would take a command in the background with it.
    line = trim(line.substr(0, workflow::split_script(line).final_ampersand));
    const int copy = ++copies_[std::string(line)];
    commands_.push_back(copy == 1 ? std::string(line) : fmt::format("{} # copy {}", line, copy));
    if (copy == 2) {
      report_.warn(number, fmt::format("{} is repeated, and runs once for each copy", excerpt(line)),
                   "delete the copies if they are a slip");
    }
  }

  Reporter& report_;
  std::vector<std::string> preparation_;
  std::vector<std::string> commands_;
  std::map<std::string, int> copies_;
  std::uint32_t last_wait_ = 0;
};

}  // namespace

void import_commands(const std::string& file, std::string_view text, TomlWriter& out, Reporter& report) {
  CommandList list(report);
  bool has_comments = false;
  std::string_view rest = text;
  for (std::uint32_t number = 1; !rest.empty() && report.errors() == 0; ++number) {
    const std::uint32_t first = number;
    std::string line(trim_blanks(take_line(rest)));
    has_comments |= line.starts_with('#');
    if (line.starts_with('#')) continue;
    for (; line.ends_with('\\') && !rest.empty(); ++number) {
      line.pop_back();
      line += take_line(rest);
    }
    if (!trim(line).empty()) list.add(trim(line), first);
  }
  if (list.commands().empty() && report.errors() == 0)
    report.error(0, "there is no command in this file", "write one on each line");

  std::vector<std::string> listed;
  workflow::for_each_listed(text, [&](std::string_view line, std::uint32_t) {
    if (!line.starts_with('#')) listed.emplace_back(line);
  });
  out.table("items.command");
  out.comment("A task is known by its command, so adding or reordering lines repeats no work.");
  if (listed == list.commands()) {
    out.text("lines", unexpanded(file));
    if (has_comments) out.text("exclude", "#*");
  } else {
    out.comment("They are copied here because the file holds more than distinct commands, one to a line.");
    out.raw("list", toml_list(list.commands()));
  }
  out.table("steps." + step_name_for(file));
  out.text("each", "command");
  const std::string preparation = join(list.preparation(), "\n");
  out.text("run", preparation.empty() ? R"(bash -c "$command")"
                                      : "set +euo pipefail\n" + preparation + "\neval \"$command\"\n");
  out.raw("cpus", "1");
}

}  // namespace packrun::import
