#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "packrun/base/units.h"

namespace packrun::simulate {

/// A clock that jumps from one event to the next. Events of one instant run in the order they were added.
class EventQueue {
 public:
  Instant now() const { return now_; }
  /// What the event refers to must last until the timeline is last advanced.
  void after(Duration delay, std::function<void()> event);
  std::optional<Instant> next() const;
  /// Runs the events up to and including `when`, and those that they add.
  void advance_to(Instant when);

 private:
  struct Entry {
    Instant when;
    std::uint64_t serial = 0;
    std::function<void()> event;
  };

  static bool later(const Entry& a, const Entry& b);

  Instant now_;
  std::uint64_t serial_ = 0;
  std::vector<Entry> heap_;
};

}  // namespace packrun::simulate
