#include "runtime/node_driver.h"

#include <algorithm>
#include <utility>

#include "runtime/stop_signals.h"

namespace packrun::runtime {

void NodeDriver::handle(std::vector<protocol::Order> orders) {
  for (protocol::Order& order : orders) {
    batch_.note(order);
    node_.handle(std::move(order));
  }
}

std::vector<protocol::Report> NodeDriver::work(Duration longest) {
  Instant now = monotonic_now();
  const Instant deadline = now + longest;
  while (true) {
    for (const int signal : take_stop_signals()) node_.signalled(signal);
    const Instant until = std::min(deadline, batch_.due().value_or(deadline));
    auto reports = node_.poll(std::max(until - now, Duration{}), doorbell::descriptor());
    now = monotonic_now();
    batch_.add(std::move(reports), now);
    const bool rang = doorbell::answer();
    if (auto due = batch_.take(now); !due.empty() || rang || now >= deadline) return due;
  }
}

}  // namespace packrun::runtime
