#pragma once

#include <string_view>
#include <vector>

namespace packrun::workflow {

struct Template {
  std::string_view name;
  std::string_view text;  ///< Its first line is a comment that says what it is for.
};

/// The files of workflows/, which are built into the program so that any copy of it has them.
const std::vector<Template>& templates();

}  // namespace packrun::workflow
