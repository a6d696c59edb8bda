#pragma once

#include <cstddef>
#include <vector>

#include "overview.h"
#include "packrun/view/terminal.h"

namespace packrun::view {

/// Each node's CPUs, memory and GPUs, used against reserved. Past `most_rows`, the last row sums the rest.
void add_node_table(Lines& lines, const std::vector<NodeProgress>& nodes, std::size_t most_rows,
                    const Terminal& terminal);

}  // namespace packrun::view
