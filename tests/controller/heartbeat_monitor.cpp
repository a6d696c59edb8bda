#include "controller/heartbeat_monitor.h"

#include "support/catch.h"

namespace packrun::controller {
namespace {

using namespace std::chrono_literals;
using Changes = std::vector<HeartbeatMonitor::Change>;

Changes review_each_second(HeartbeatMonitor& monitor, Duration from, Duration to) {
  Changes all;
  for (Duration at = from; at <= to; at += 1s) {
    for (const auto change : monitor.review(Instant{at})) all.push_back(change);
  }
  return all;
}

TEST_CASE("a node is silent after ten seconds, and lost for good after two leases") {
  HeartbeatMonitor monitor(1, 60s, {});
  CHECK(review_each_second(monitor, 0s, 10s).empty());
  CHECK(review_each_second(monitor, 11s, 120s) == Changes{{NodeId{0}, NodeLiveness::silent}});
  CHECK(monitor.review(Instant{121s}) == Changes{{NodeId{0}, NodeLiveness::lost}});
  monitor.heard(NodeId{0}, Instant{122s});
  CHECK(monitor.review(Instant{122s}).empty());
  CHECK(monitor.renewable(Instant{122s}).empty());
}

TEST_CASE("time in which the master itself stood still does not count against a node") {
  HeartbeatMonitor monitor(1, 60s, {});
  CHECK(monitor.review(Instant{1h}).empty());
  CHECK(monitor.renewable(Instant{1h}) == std::vector{NodeId{0}});
}

}  // namespace
}  // namespace packrun::controller
