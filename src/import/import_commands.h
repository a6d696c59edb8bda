#pragma once

#include <string>
#include <string_view>

#include "import/toml_writer.h"
#include "workflow/report.h"

namespace packrun::import {

/// Writes the tables of a workflow with a task for each command of `file`, whose content is `text`.
void import_commands(const std::string& file, std::string_view text, TomlWriter& out,
                     workflow::Report& report);

}  // namespace packrun::import
