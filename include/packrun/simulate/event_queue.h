#pragma once

#include <algorithm>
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
  /// What the event refers to must last until the queue is last advanced.
  void after(Duration delay, std::function<void()> event) {
    heap_.push_back({now_ + std::max(delay, Duration{}), serial_++, std::move(event)});
    std::push_heap(heap_.begin(), heap_.end(), later);
  }
  std::optional<Instant> next() const {
    return heap_.empty() ? std::nullopt : std::optional(heap_.front().when);
  }

  /// Runs the events up to and including `when`, and those that they add.
  void advance_to(Instant when) {
    while (!heap_.empty() && heap_.front().when <= when) {
      std::pop_heap(heap_.begin(), heap_.end(), later);
      const Entry entry = std::move(heap_.back());
      heap_.pop_back();
      now_ = entry.when;
      entry.event();
    }
    now_ = std::max(now_, when);
  }

 private:
  struct Entry {
    Instant when;
    std::uint64_t serial = 0;
    std::function<void()> event;
  };
  static bool later(const Entry& a, const Entry& b) {
    return a.when == b.when ? a.serial > b.serial : a.when > b.when;
  }

  Instant now_;
  std::uint64_t serial_ = 0;
  std::vector<Entry> heap_;
};

}  // namespace packrun::simulate
