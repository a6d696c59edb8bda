#include "packrun/simulate/event_queue.h"

#include <algorithm>
#include <utility>

namespace packrun::simulate {

bool EventQueue::later(const Entry& a, const Entry& b) {
  return a.when == b.when ? a.serial > b.serial : a.when > b.when;
}

void EventQueue::after(Duration delay, std::function<void()> event) {
  heap_.push_back({now_ + std::max(delay, Duration{}), serial_++, std::move(event)});
  std::push_heap(heap_.begin(), heap_.end(), later);
}

std::optional<Instant> EventQueue::next() const {
  if (heap_.empty()) return std::nullopt;
  return heap_.front().when;
}

void EventQueue::advance_to(Instant when) {
  while (!heap_.empty() && heap_.front().when <= when) {
    std::pop_heap(heap_.begin(), heap_.end(), later);
    const Entry entry = std::move(heap_.back());
    heap_.pop_back();
    now_ = entry.when;
    entry.event();
  }
  now_ = std::max(now_, when);
}

}  // namespace packrun::simulate
