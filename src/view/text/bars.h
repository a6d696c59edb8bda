#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "packrun/base/terminal.h"
#include "view/analysis/workflow_status.h"

// The bars of `packrun status`, and its table of nodes.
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

/// Each node's CPUs, memory and GPUs, used against reserved. Past `max_rows`, the last row sums the rest.
void add_node_table(StyledLines& lines, const std::vector<JobNode>& nodes, std::size_t max_rows,
                    const Terminal& terminal);

}  // namespace packrun::view
