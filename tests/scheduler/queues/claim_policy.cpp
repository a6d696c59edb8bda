#include "scheduler/components_fixture.h"

namespace packrun::scheduler {
namespace {

TEST_CASE("on sharing, a run keeps only the tasks that are under way") {
  ComponentsFixture s(range_of(5) + "[steps.a]\neach = 'i'", {{2, gib(8)}});
  s.dispatch();
  CHECK(s.claims.begin_sharing().tasks == std::vector{task(0, 0), task(0, 1)});
  CHECK(s.claims.tasks_to_claim(true, {}, 2, {}).tasks.empty());
}

TEST_CASE("a run claims what it has free resources and counters for") {
  ComponentsFixture s("[limits]\nseats = 5\n" + range_of(9) + "[steps.a]\neach = 'i'\nuses = { seats = 1 }",
                      {{4, gib(8)}});
  s.claims.begin_sharing();
  CHECK(s.claims.tasks_to_claim(true, {5}, 2, {}).tasks.size() == 4);
  const ClaimSet few = s.claims.tasks_to_claim(true, {3}, 2, {});
  CHECK(few.tasks.size() == 3);
  CHECK(few.counters == std::vector{3});
  CHECK(s.claims.tasks_to_claim(false, {5}, 2, {}).tasks.empty());
}

TEST_CASE("short tasks are claimed ahead, but never more than a fair part of what is left") {
  ComponentsFixture s(range_of(400) + "[steps.a]\neach = 'i'", {{1, gib(8)}});
  s.learn_duration(0, 1ms);
  s.claims.begin_sharing();
  CHECK(s.claims.tasks_to_claim(true, {}, 2, {}).tasks.size() == 1 + 400 / 4);
}

TEST_CASE("a claimed task that has not started for seconds is released") {
  ComponentsFixture s(range_of(2) + "[steps.a]\neach = 'i'", {{1, gib(8)}});
  s.claims.begin_sharing();
  REQUIRE_FALSE(s.queues.front(s.queue_of(0), ReadyQueues::Place::claimed));
  s.queues.set_claimant(task(0, 0), Claimant::self);
  s.queues.set_claimant(task(0, 1), Claimant::self);
  REQUIRE(s.dispatch().size() == 1);
  CHECK(s.claims.tasks_to_release(true, Instant{1s}).tasks.empty());
  CHECK(s.claims.tasks_to_release(true, Instant{4s}).tasks == std::vector{task(0, 1)});
}

}  // namespace
}  // namespace packrun::scheduler
