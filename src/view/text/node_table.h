#pragma once

#include <cstddef>
#include <vector>

#include "packrun/base/terminal.h"
#include "view/analysis/workflow_status.h"

// The table of nodes in `packrun status`.
namespace packrun::view {

/// Each node's CPUs, memory and GPUs, used against reserved. Past `most_rows`, the last row sums the rest.
void add_node_table(StyledLines& lines, const std::vector<NodeSummary>& nodes, std::size_t max_rows,
                    const Terminal& terminal);

}  // namespace packrun::view
