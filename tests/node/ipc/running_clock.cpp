#include "node/ipc/running_clock.h"

#include "support/catch.h"

namespace packrun::node {
namespace {

TEST_CASE("the running clock waits for an agent that is long overdue, and then leaves that time out") {
  RunningClock clock{};
  const Instant now = monotonic_now();
  const Instant before = now - 1h;
  clock.tick(before, before + 100ms, false);
  CHECK(clock.now() < before + 1s);
  clock.tick(now, now + 1h, false);
  CHECK(clock.now() >= before + 100ms);
  CHECK(clock.now() < before + 10min);
}

TEST_CASE("the running clock stands still while tasks are stopped") {
  RunningClock clock{};
  const Instant before = monotonic_now() - 1h;
  clock.tick(before, before + 2h, true);
  CHECK(clock.now() == before);
  clock.tick(before + 30min, before + 2h, true);
  CHECK(clock.now() == before);
}

}  // namespace
}  // namespace packrun::node
