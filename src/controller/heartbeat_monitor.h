#pragma once

#include <optional>
#include <vector>

#include "packrun/scheduler/resource_pool.h"
#include "packrun/store/records.h"

namespace packrun::controller {

/// Listens for the nodes' heartbeats. A node that falls silent gets no work, then no renewal of its lease,
/// and is given up only when its keepers must have killed its tasks.
class HeartbeatMonitor {
 public:
  enum class NodeLiveness : std::uint8_t { heard, silent, lost };
  struct Change {
    NodeId node{};
    NodeLiveness standing = NodeLiveness::heard;
  };

  HeartbeatMonitor(std::size_t nodes, Duration lease, Instant now);

  void heard(NodeId node, Instant now) { nodes_[index_of(node)].heard_at = now; }
  void note(NodeId node, const report::Usage& usage);
  NodeLiveness standing(NodeId node) const { return nodes_[index_of(node)].standing; }
  std::optional<Duration> clock_of(NodeId node) const { return nodes_[index_of(node)].clock; }
  /// Call at least a few times in each lease.
  std::vector<Change> review(Instant now);
  /// Those whose leases may be renewed.
  std::vector<NodeId> renewable(Instant now) const;
  /// Each node's highest use since this was last called.
  std::vector<record::NodeLoad> take_loads(const scheduler::ResourcePool& rooms);

 private:
  struct Node {
    Instant heard_at;
    NodeLiveness standing = NodeLiveness::heard;
    std::optional<Duration> clock;
    Bytes used;
    Bytes most_used;
    double busy_cpus = 0;
  };

  std::vector<Node> nodes_;
  Duration lease_;
  Instant reviewed_at_;
};

}  // namespace packrun::controller
