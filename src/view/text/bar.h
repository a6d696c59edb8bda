#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "packrun/base/terminal.h"

// Progress and usage bars for the terminal.
namespace packrun::view {

/// A part of a bar, and the character that draws it.
struct BarSegment {
  double amount;
  Style style;
  std::string_view unicode;
  std::string_view ascii;
};

/// Draws a bar. Any segment above zero gets a cell, so that one failure in a million shows.
void add_bar(StyledLine& line, const Terminal& terminal, std::size_t cells, double whole,
             std::vector<BarSegment> segments);

}  // namespace packrun::view
