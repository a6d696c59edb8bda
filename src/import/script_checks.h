#pragma once

#include <string_view>

#include "import/array_script.h"

namespace packrun::import {

/// Reports what a job script's commands do that a packed run would not give them, or that looks like a slip.
/// `provided` are the variables that the workflow sets for it.
void check_script_body(std::string_view text, const ArrayScript& script, const Variables& provided,
                       workflow::Report& report);

/// The first line outside comments that holds `word`, or 0.
std::uint32_t line_with_word(std::string_view text, std::string_view word);

}  // namespace packrun::import
