#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "node/crew.h"

namespace packrun::node {

/// The most that the guard saw of one launch.
struct Peaks {
  Bytes memory;
  Bytes uncounted_file;
  Bytes gpu;
};

/// Why the guard killed a launch.
struct Eviction {
  protocol::Ending ending = protocol::Ending::none;
  std::string reason;
  bool alone = false;
};

struct Sent {
  protocol::AttemptId attempt;
  std::optional<Bytes> max_memory;
};

/// A slot that has attempts, or a persistent process.
struct Slot {
  StepId step{};
  protocol::Reservation reservation;
  bool persistent = false;

  std::deque<order::Start> waiting;  ///< For `setup`, or for leftovers to be cleared.
  Hand* hand = nullptr;
  std::vector<int> cpus;
  std::deque<Sent> sent;  ///< To the keeper, and not yet ended or returned.
  bool front_began = false;
  protocol::LogLocation log;  ///< Of the attempt that has begun.
  bool revoked = false;       ///< Nothing has been sent since the last Revoke.
  int retirements = 0;        ///< Asked for, and not yet answered.

  Bytes used;
  Launch sampled = 0;             ///< The launch that `used` is of.
  std::map<Launch, Peaks> peaks;  ///< A launch may be sampled before the one before it is reported.
  std::vector<pid_t> leaving;     ///< Killed, and not yet reaped.
  Eviction eviction;
};

using Slots = std::map<SlotId, Slot>;

}  // namespace packrun::node
