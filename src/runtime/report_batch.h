#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "packrun/protocol/messages.h"

namespace packrun::runtime {

/// Holds a node's reports back for a moment while its slots have work queued. Waking the master costs
/// about as much as starting a short task, so it hears of many at once.
class ReportBatch {
 public:
  static constexpr Duration kLongestHold = std::chrono::milliseconds(5);

  /// Every order that the node is given.
  void note(const protocol::Order& order);
  void add(std::vector<protocol::Report> reports, Instant now);

  /// When what is held must leave. Nothing if nothing is held.
  std::optional<Instant> due() const { return due_; }
  /// All that is held if it is due, else nothing.
  std::vector<protocol::Report> take(Instant now);

 private:
  struct Queue {
    int attempts = 0;   ///< Started, and not yet ended or returned.
    int filled_to = 0;  ///< The same, after the last Start.
  };

  /// Whether the slot will soon run dry.
  bool count_one_out(SlotId slot);

  std::unordered_map<SlotId, Queue> queues_;
  std::vector<protocol::Report> held_;
  std::optional<Instant> due_;
};

}  // namespace packrun::runtime
