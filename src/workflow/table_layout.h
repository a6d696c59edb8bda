#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "workflow/report.h"

namespace packrun::workflow {

struct TableLayout {
  char separator = '\t';
  std::size_t title_rows = 0;  ///< Records above the header.
};

/// Finds the separator and the header, which is the row that names the column `id_key` if one does. Reports
/// what it had to guess.
TableLayout find_layout(std::string_view text, const std::string& file, const std::string& id_key,
                        Report& report);

}  // namespace packrun::workflow
