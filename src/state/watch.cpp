#include "watch.h"

#include <algorithm>
#include <utility>

namespace packrun {

Watch::Watch(std::size_t nodes, Duration lease, Instant now)
    : nodes_(nodes, Node{.heard_at = now}), lease_(lease), reviewed_at_(now) {}

void Watch::note(NodeId node, const report::Usage& usage) {
  Node& state = nodes_[index_of(node)];
  state.clock = usage.clock;
  state.used = usage.used;
  state.most_used = std::max(state.most_used, usage.used);
  state.busy_cpus = usage.busy_cpus;
}

std::vector<Watch::Change> Watch::review(Instant now) {
  const Duration patience = std::min<Duration>(std::chrono::seconds{10}, lease_ * 3 / 4);
  // While the master itself stood still, it could hear nobody.
  const Duration gap = now - std::exchange(reviewed_at_, now);
  std::vector<Change> changes;
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    Node& node = nodes_[i];
    if (node.standing == Standing::lost) continue;
    if (gap > patience / 2) node.heard_at = std::min(now, node.heard_at + gap);
    const Duration silence = now - node.heard_at;
    Standing next = silence > patience ? Standing::silent : Standing::heard;
    if (silence > 2 * lease_) next = Standing::lost;
    if (std::exchange(node.standing, next) != next) changes.push_back({id_at<NodeId>(i), next});
  }
  return changes;
}

std::vector<NodeId> Watch::renewable(Instant now) const {
  std::vector<NodeId> all;
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    const Node& node = nodes_[i];
    if (node.standing != Standing::lost && now - node.heard_at <= lease_ * 3 / 4) {
      all.push_back(id_at<NodeId>(i));
    }
  }
  return all;
}

std::vector<record::NodeLoad> Watch::take_loads(const Rooms& rooms) {
  std::vector<record::NodeLoad> loads;
  for (std::uint32_t i = 0; i < nodes_.size(); ++i) {
    Node& node = nodes_[i];
    if (node.standing == Standing::lost) continue;
    loads.push_back({i, std::exchange(node.most_used, node.used), rooms.reserved(NodeId{i}), node.busy_cpus});
  }
  return loads;
}

}  // namespace packrun
