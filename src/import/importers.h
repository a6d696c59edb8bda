#pragma once

#include <string>
#include <string_view>

#include "import/array_script.h"
#include "import/toml_writer.h"
#include "packrun/base/reporter.h"

namespace packrun::import {

/// Writes the tables of a workflow that runs the job script `file`, whose content is `text`, once for each
/// element. Throws UserError for a bad range.
void import_array(const std::string& file, std::string_view text, const ArrayScript& script, TomlWriter& out,
                  Reporter& report);

/// Writes the tables of a workflow with a task for each command of `file`, whose content is `text`.
void import_commands(const std::string& file, std::string_view text, TomlWriter& out, Reporter& report);

/// Reports what a job script's commands do that a packed run would not give them, or that looks like a
/// mistake. `provided` are the variables that the workflow sets for it.
void check_script_body(std::string_view text, const ArrayScript& script, const Variables& provided,
                       Reporter& report);

/// The first line outside comments that holds `word`, or 0.
std::uint32_t line_with_word(std::string_view text, std::string_view word);

}  // namespace packrun::import
