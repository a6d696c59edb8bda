#pragma once

#include <cstddef>
#include <vector>

namespace packrun::workflow {

struct Order {
  /// Every node, in its given order except that it follows those that it waits for.
  std::vector<std::size_t> nodes;
  /// In each, a node waits for the next, and the last for the first. `nodes` ignores that last wait.
  std::vector<std::vector<std::size_t>> cycles;
};

Order dependency_order(const std::vector<std::vector<std::size_t>>& waits_for);

}  // namespace packrun::workflow
