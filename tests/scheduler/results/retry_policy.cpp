#include "scheduler/components_fixture.h"

namespace packrun::scheduler {
namespace {

Attempt decide_next(ComponentsFixture& s, protocol::Ending ending) {
  s.queue_ready_tasks();
  Attempt attempt = s.end(s.dispatch().at(0), ending);
  s.retry_policy.decide(attempt);
  return attempt;
}

TEST_CASE("only a task's own failures use its retries") {
  ComponentsFixture s("[steps.a]\nretries = 1", {{1, gib(8)}});
  for (const auto ending :
       {protocol::Ending::lost, protocol::Ending::interrupted, protocol::Ending::timed_out}) {
    CHECK(decide_next(s, ending).disposition == Disposition::requeue);
  }
  CHECK(decide_next(s, protocol::Ending::failed).disposition == Disposition::failed);
  CHECK(s.retry_policy.failures() == 1);
}

TEST_CASE("a task that is crowded out five times is given more") {
  ComponentsFixture s("[steps.a]\nmemory = '1G'", {{1, gib(8)}});
  for (int i = 0; i < 4; ++i) CHECK_FALSE(decide_next(s, protocol::Ending::crowded_out).request_raised);
  const Attempt fifth = decide_next(s, protocol::Ending::crowded_out);
  CHECK(fifth.request_raised);
  CHECK(fifth.ended.reason.ends_with("with a budget of 1G; queued again with 1.5G"));
}

}  // namespace
}  // namespace packrun::scheduler
