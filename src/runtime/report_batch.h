#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "packrun/node/node_agent.h"
#include "packrun/protocol/messages.h"

namespace packrun::runtime {

/// Holds a node's reports back for a moment while its slots have work queued. Waking the master costs
/// about as much as starting a short task, so it gets many reports at once.
class ReportBatch {
 public:
  static constexpr Duration kLongestHold = 5ms;

  /// Call with every order that the node is given.
  void note(const protocol::Order& order);
  void add(std::vector<protocol::Report> reports, Instant now);

  /// The held reports if they are due, else nothing.
  std::vector<protocol::Report> take(Instant now);

  /// Polls the agent, and passes it this process's stop signals, until reports are due, wakeup::notify() is
  /// called, or `longest` has passed. Returns the reports that are due.
  std::vector<protocol::Report> collect(node::NodeAgent& agent, Duration longest);

 private:
  struct SlotQueue {
    int attempts = 0;   ///< Started, and not yet ended or returned.
    int filled_to = 0;  ///< The value of `attempts` after the last Start.
  };

  /// Removes one attempt from the slot's queue. Returns whether half of that queue is gone.
  bool dequeue(SlotId slot);

  std::unordered_map<SlotId, SlotQueue> queues_;
  std::vector<protocol::Report> held_;
  std::optional<Instant> due_;
};

}  // namespace packrun::runtime
