#include <fmt/core.h>

#include "cli/parser/command.h"
#include "packrun/base/text.h"

namespace packrun::cli {
namespace {

constexpr std::string_view kOpening = R"(.SH NAME
packrun \- pack a workflow's tasks onto every node of a job, and resume it
.SH SYNOPSIS
.B packrun
.I COMMAND
.RI [ ARGUMENTS ]
.SH DESCRIPTION
A workflow is a TOML file that names items, such as subjects or files, and the steps to run on them.
.B packrun run
starts each task on a node that has the CPUs, memory and GPUs for it: on one machine, or across a Slurm or
PBS job.
It records every result, so the same command carries on where the last one stopped.
.SH COMMANDS
)";

constexpr std::string_view kClosing = R"(.SH EXIT STATUS
.TP
.B 0
Success.
.TP
.B 1
Some task failed or can never fit.
.TP
.B 2
Bad input or usage, and nothing ran.
.TP
.B 70
A bug in packrun.
.TP
.B 74
Progress could not be saved.
.TP
.B 75
The run stopped early: run it again.
.SH FILES
.TP
.I NAME.packrun/checkpoint.h5
Every task and attempt of the workflow NAME.toml, in HDF5.
.TP
.I NAME.packrun/logs/STEP/ITEM.log
What a task printed.
.SH SEE ALSO
The manual is in
.I share/doc/packrun
beneath the installation prefix, and workflows and job scripts to copy are in
.IR share/packrun .
)";

/// Escapes plain text for roff, so that it is safe even at the start of a line.
std::string roff(std::string_view text) {
  std::string escaped = "\\&";
  for (const char c : text) {
    escaped += c == '\\'   ? "\\e"
               : c == '-'  ? "\\-"
               : c == '\'' ? "\\(aq"
               : c == '`'  ? "\\(ga"
               : c == '\n' ? " "
                           : std::string(1, c);
  }
  return escaped;
}

std::string entry(const Option& option) {
  std::vector<std::string> names;
  for (const auto name : split(option.names, ',')) names.push_back(fmt::format("\\fB{}\\fR", roff(name)));
  std::string value = fmt::format("\\fI{}\\fR", roff(option.value_name));
  if (option.repeat == Option::Repeat::value_optional) value = "[" + value + "]";
  const bool repeats = option.repeat != Option::Repeat::no;
  return fmt::format(".TP\n{}{}\n{}.{}\n", join(names, ", "), option.value_name.empty() ? "" : " " + value,
                     roff(option.help), repeats ? " May be repeated." : "");
}

std::string section(const Command& command) {
  std::string usage = "packrun " + command.name;
  std::string entries;
  for (const auto& positional : command.positionals) {
    usage += positional.required ? " " + positional.name : " [" + positional.name + "]";
    entries += fmt::format(".TP\n\\fI{}\\fR\n{}.\n", roff(positional.name), roff(positional.help));
  }
  if (!command.options.empty()) usage += " [OPTIONS]";
  if (command.takes_words_after_dashes) usage += " [-- CMD...]";
  for (const auto& option : command.options) entries += entry(option);
  return fmt::format(".SS {}\n{}.\n{}", roff(usage), roff(command.summary), entries);
}

}  // namespace

std::string man_page(const std::vector<Command>& commands, const std::vector<Option>& global_flags) {
  std::string page = ".TH PACKRUN 1 \"\" \"packrun " PACKRUN_VERSION "\" \"User Commands\"\n";
  page += kOpening;
  for (const auto& command : commands) page += section(command);
  page += ".SH OPTIONS\n";
  for (const auto& flag : global_flags) page += entry(flag);
  return page.append(kClosing);
}

}  // namespace packrun::cli
