#pragma once

#include <string>
#include <string_view>

#include "import/array_script.h"
#include "import/toml_writer.h"

namespace packrun::import {

/// Writes the tables of a workflow that runs the job script `file`, whose content is `text`, once for each
/// element. Throws UserError for a bad range.
void import_array(const std::string& file, std::string_view text, const ArrayScript& script, TomlWriter& out,
                  workflow::Report& report);

}  // namespace packrun::import
