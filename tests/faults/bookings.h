#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "packrun/schedule/messages.h"

namespace packrun::faults {

/// What the master has placed on one node, going only by the messages that it sent and was given.
class Bookings {
 public:
  explicit Bookings(NodeInfo node) : node_(std::move(node)) {}

  /// Returns what is overbooked, if anything.
  std::optional<std::string> add(const order::Start& start);
  void remove(SlotId slot, AttemptId attempt);

 private:
  struct Slot {
    Reservation reservation;
    std::set<AttemptId> attempts;
  };

  NodeInfo node_;
  std::map<SlotId, Slot> slots_;
};

}  // namespace packrun::faults
