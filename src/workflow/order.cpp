#include "workflow/order.h"

#include <algorithm>

namespace packrun::workflow {

Order dependency_order(const std::vector<std::vector<std::size_t>>& waits_for) {
  constexpr std::size_t kMostCycles = 20;
  enum class Mark { unseen, on_path, placed };
  std::vector<Mark> marks(waits_for.size(), Mark::unseen);
  std::vector<std::size_t> next_wait(waits_for.size());
  std::vector<std::size_t> path;
  Order order;
  const auto enter = [&](std::size_t node) {
    if (marks[node] == Mark::unseen) {
      marks[node] = Mark::on_path;
      path.push_back(node);
    } else if (marks[node] == Mark::on_path && order.cycles.size() < kMostCycles) {
      order.cycles.emplace_back(std::find(path.begin(), path.end(), node), path.end());
    }
  };
  for (std::size_t root = 0; root < waits_for.size(); ++root) {
    for (enter(root); !path.empty();) {
      const std::size_t node = path.back();
      if (next_wait[node] < waits_for[node].size()) {
        enter(waits_for[node][next_wait[node]++]);
      } else {
        marks[node] = Mark::placed;
        order.nodes.push_back(node);
        path.pop_back();
      }
    }
  }
  return order;
}

}  // namespace packrun::workflow
