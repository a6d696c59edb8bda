#pragma once

#include <string>
#include <string_view>

#include "report.h"
#include "toml_writer.h"

namespace packrun::inline loader {

/// Writes the tables of a workflow with a task for each command of `file`, whose content is `text`.
void import_commands(const std::string& file, std::string_view text, TomlWriter& out, Report& report);

}  // namespace packrun::inline loader
