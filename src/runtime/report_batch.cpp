#include "runtime/report_batch.h"

#include <algorithm>
#include <utility>

#include "packrun/base/overloaded.h"
#include "runtime/stop_signals.h"

namespace packrun::runtime {

void ReportBatch::note(const protocol::Order& order) {
  if (const auto* start = std::get_if<order::Start>(&order)) {
    SlotQueue& queue = queues_[start->slot];
    queue.filled_to = ++queue.attempts;
  }
}

bool ReportBatch::dequeue(SlotId slot) {
  SlotQueue& queue = queues_[slot];
  const bool low = 2 * --queue.attempts <= queue.filled_to;
  if (queue.attempts <= 0) queues_.erase(slot);
  return low;
}

void ReportBatch::add(std::vector<protocol::Report> reports, Instant now) {
  const Overloaded is_urgent{[](const report::Began&) { return false; },
                             [](const report::Confirmed&) { return false; },
                             [this](const report::Ended& ended) {
                               return dequeue(ended.slot) || ended.ending != protocol::Ending::done;
                             },
                             [this](const report::Returned& returned) {
                               dequeue(returned.slot);
                               return true;
                             },
                             [](const auto&) { return true; }};
  for (protocol::Report& report : reports) {
    const Instant latest = std::visit(is_urgent, std::as_const(report)) ? now : now + kLongestHold;
    due_ = std::min(due_.value_or(latest), latest);
    held_.push_back(std::move(report));
  }
}

std::vector<protocol::Report> ReportBatch::take(Instant now) {
  if (!due_ || now < *due_) return {};
  due_.reset();
  return std::exchange(held_, {});
}

std::vector<protocol::Report> ReportBatch::collect(node::NodeAgent& agent, Duration longest) {
  Instant now = monotonic_now();
  const Instant deadline = now + longest;
  while (true) {
    for (const int signal : take_stop_signals()) agent.signalled(signal);
    const Instant until = std::min(deadline, due_.value_or(deadline));
    auto reports = agent.poll(std::max(until - now, Duration{}), wakeup::fd());
    now = monotonic_now();
    add(std::move(reports), now);
    const bool woken = wakeup::consume();
    if (auto due = take(now); !due.empty() || woken || now >= deadline) return due;
  }
}

}  // namespace packrun::runtime
