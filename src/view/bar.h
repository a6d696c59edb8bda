#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "packrun/base/terminal.h"

namespace packrun::view {

/// A part of a bar, and the character that draws it.
struct Share {
  double amount;
  Style style;
  std::string_view unicode;
  std::string_view ascii;
};

/// Any share above zero gets a cell, so that one failure in a million shows, and so does one task left.
void add_bar(StyledLine& line, const Terminal& terminal, std::size_t cells, double whole,
             std::vector<Share> shares);

}  // namespace packrun::view
