#include "packrun/import/import.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "import/importers.h"
#include "packrun/base/ranges.h"
#include "packrun/base/text.h"
#include "packrun/base/text_file.h"
#include "packrun/workflow/bounds.h"
#include "packrun/workflow/shell_variables.h"

namespace packrun::import {
namespace {

bool has_directive(std::string_view text, std::string_view prefix) {
  while (!text.empty()) {
    if (trim(take_line(text)).starts_with(prefix)) return true;
  }
  return false;
}

/// Returns nothing for a file of commands.
std::optional<ArrayScript> read_job_script(const std::string& file, std::string_view text, bool has_range,
                                           Reporter& report) {
  if (has_directive(text, "#SBATCH")) {
    return read_slurm_script(find_directives(text, "#SBATCH", report), std::filesystem::path(file).filename(),
                             report);
  }
  if (has_directive(text, "#PBS")) return read_pbs_script(find_directives(text, "#PBS", report), report);
  const bool reads_index = std::ranges::any_of(
      workflow::kArrayIndexes, [&](const char* name) { return line_with_word(text, name) > 0; });
  if (reads_index || has_range) return ArrayScript{};
  if (has_directive(text, "#BSUB") || has_directive(text, "#$ -")) {
    throw UserError(
        {{file, 0, "this script is for LSF or Grid Engine", "import takes Slurm and PBS scripts"}});
  }
  return std::nullopt;
}

void import_script(const std::string& file, std::string_view text, ArrayScript script,
                   const std::string& array, TomlWriter& out, Reporter& report) {
  if (!array.empty()) {
    script.array = array;
    script.array_line = 0;
  }
  for (const char* name : workflow::kArrayIndexes) {
    if (const std::uint32_t line = line_with_word(text, name); line > 0 && script.array.empty()) {
      report.error(line, fmt::format("the script reads ${}, but names no range", name),
                   "give the range that you submit it with, as in `packrun import --array 1-100 FILE`");
      return;
    }
  }
  if (script.array.empty()) {
    report.warn(0, "this job is no array, so it becomes one task",
                "if you submit it with a range, pass --array");
  }
  try {
    import_array(file, text, script, out, report);
  } catch (const UserError& error) {
    report.add(error, script.array_line, "the array");
  }
}

}  // namespace

Imported import_workflow(const std::string& file, const std::string& array) {
  if (printable(file) != file) {
    throw UserError(fmt::format("a workflow cannot hold the name {}", excerpt(file)), "rename the file");
  }
  if (file.ends_with(".toml"))
    throw UserError(excerpt(file) + " is a workflow already", "try `packrun check` on it");
  const std::string bytes = read_bytes(file, workflow::bounds::kWorkflowFile);
  const std::string text = decode_text(bytes, file);
  Imported imported;
  Reporter report(file, imported.notes);
  TomlWriter tables;
  if (auto script = read_job_script(file, text, !array.empty(), report)) {
    // The script runs as it is, so it gets none of the decoding that a table does.
    if (contains(bytes, '\r') || bytes.substr(0, 2) != text.substr(0, 2)) {
      report.error(1, "the script has Windows line ends or a byte-order mark, which a shell cannot read",
                   "run `dos2unix` on it");
    }
    import_script(file, text, std::move(*script), array, tables, report);
  } else {
    import_commands(file, text, tables, report);
  }
  std::ranges::stable_sort(imported.notes,
                           [](const Diagnostic& a, const Diagnostic& b) { return a.line < b.line; });
  if (has_errors(imported.notes)) throw UserError(imported.notes);

  TomlWriter heading;
  heading.comment(fmt::format("Runs {}, packed. Keep this file in the folder where it was made.", file));
  for (const auto& note : imported.notes) {
    heading.comment(note.line > 0 ? fmt::format("Line {}: {}.", note.line, note.problem)
                                  : "Note: " + note.problem + ".");
  }
  imported.workflow = heading.result() + tables.result();
  return imported;
}

}  // namespace packrun::import
