#include "runtime/report_batch.h"

#include <algorithm>
#include <utility>

#include "packrun/base/overloaded.h"

namespace packrun::runtime {

void ReportBatch::note(const protocol::Order& order) {
  if (const auto* start = std::get_if<order::Start>(&order)) {
    Queue& queue = queues_[start->slot];
    queue.filled_to = ++queue.attempts;
  }
}

bool ReportBatch::count_one_out(SlotId slot) {
  Queue& queue = queues_[slot];
  const bool low = 2 * --queue.attempts <= queue.filled_to;
  if (queue.attempts <= 0) queues_.erase(slot);
  return low;
}

void ReportBatch::add(std::vector<protocol::Report> reports, Instant now) {
  const Overloaded is_urgent{[](const report::Began&) { return false; },
                             [](const report::Confirmed&) { return false; },
                             [this](const report::Ended& ended) {
                               return count_one_out(ended.slot) || ended.ending != protocol::Ending::done;
                             },
                             [this](const report::Returned& returned) {
                               count_one_out(returned.slot);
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

}  // namespace packrun::runtime
