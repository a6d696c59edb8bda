#include "controller/heartbeat_monitor.h"

#include <algorithm>
#include <utility>

namespace packrun::controller {

HeartbeatMonitor::HeartbeatMonitor(std::size_t nodes, Duration lease, Instant now)
    : nodes_(nodes, Node{.heard_at = now}), lease_(lease), reviewed_at_(now) {}

void HeartbeatMonitor::note(NodeId node, const report::Usage& usage) {
  Node& state = nodes_[index_of(node)];
  state.clock = usage.clock;
  state.used = usage.used;
  state.most_used = std::max(state.most_used, usage.used);
  state.busy_cpus = usage.busy_cpus;
}

std::vector<HeartbeatMonitor::Change> HeartbeatMonitor::review(Instant now) {
  const Duration patience = std::min<Duration>(std::chrono::seconds{10}, lease_ * 3 / 4);
  // While the master itself stood still, it could hear nobody.
  const Duration gap = now - std::exchange(reviewed_at_, now);
  std::vector<Change> changes;
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    Node& node = nodes_[i];
    if (node.standing == NodeLiveness::lost) continue;
    if (gap > patience / 2) node.heard_at = std::min(now, node.heard_at + gap);
    const Duration silence = now - node.heard_at;
    NodeLiveness next = silence > patience ? NodeLiveness::silent : NodeLiveness::heard;
    if (silence > 2 * lease_) next = NodeLiveness::lost;
    if (std::exchange(node.standing, next) != next) changes.push_back({id_at<NodeId>(i), next});
  }
  return changes;
}

std::vector<NodeId> HeartbeatMonitor::renewable(Instant now) const {
  std::vector<NodeId> all;
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    const Node& node = nodes_[i];
    if (node.standing != NodeLiveness::lost && now - node.heard_at <= lease_ * 3 / 4) {
      all.push_back(id_at<NodeId>(i));
    }
  }
  return all;
}

std::vector<record::NodeLoad> HeartbeatMonitor::take_loads(const scheduler::ResourcePool& rooms) {
  std::vector<record::NodeLoad> loads;
  for (std::uint32_t i = 0; i < nodes_.size(); ++i) {
    Node& node = nodes_[i];
    if (node.standing == NodeLiveness::lost) continue;
    loads.push_back({i, std::exchange(node.most_used, node.used), rooms.reserved(NodeId{i}), node.busy_cpus});
  }
  return loads;
}

}  // namespace packrun::controller
