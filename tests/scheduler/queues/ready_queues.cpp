#include "scheduler/components_fixture.h"

namespace packrun::scheduler {
namespace {

using Place = ReadyQueues::Place;

TEST_CASE("a step's like tasks share one queue, and a task with a retry state gets another") {
  ComponentsFixture s(range_of(3) + "[steps.a]\neach = 'i'", {{4, gib(8)}});
  REQUIRE(s.queues.active().size() == 1);
  ReadyQueue& usual = s.queue_of(0);
  CHECK(usual.uniform);

  s.sizer.edit_retry_state(task(0, 0)).least_memory = gib(2);
  s.queues.reclassify(task(0, 0));
  REQUIRE(s.queues.active().size() == 2);
  CHECK(s.queues.front(usual, Place::claimed) == task(0, 1));
  CHECK(s.queues.front(*s.queues.active()[1], Place::claimed) == task(0, 0));
}

TEST_CASE("a task that ends elsewhere is dropped when it reaches the front") {
  ComponentsFixture s(range_of(2) + "[steps.a]\neach = 'i'", {{4, gib(8)}});
  s.graph.finish(task(0, 0), {1});
  CHECK(s.queues.front(s.queue_of(0), Place::claimed) == task(0, 1));
  CHECK(s.queues.place(task(0, 0)) == Place::nowhere);
}

TEST_CASE("a shared task moves between unclaimed, claimed and a peer's") {
  ComponentsFixture s("[steps.a]", {{4, gib(8)}});
  s.queues.set_shared(true);
  s.queues.set_claimant(task(0), Claimant::nobody);
  CHECK_FALSE(s.queues.front(s.queue_of(0), Place::claimed));
  CHECK(s.queues.first_task(s.queue_of(0)) == task(0));
  s.queues.set_claimant(task(0), Claimant::peer);
  CHECK_FALSE(s.queues.first_task(s.queue_of(0)));
  CHECK(s.queues.unqueued(StepId{0}).with_peers == 1);
  s.queues.set_claimant(task(0), Claimant::self);
  CHECK(s.queues.front(s.queue_of(0), Place::claimed) == task(0));
  CHECK(s.queues.unqueued(StepId{0}).with_peers == 0);
}

TEST_CASE("50 ms of tasks are prefetched, but none before their length is known or with a stagger") {
  ComponentsFixture s(range_of(100) + "[steps.a]\neach = 'i'\n[steps.b]\neach = 'i'\nstagger = '1s'",
                      {{4, gib(8)}});
  CHECK(s.queues.prefetch_depth(s.queue_of(0)) == 0);
  s.learn_duration(0, 5ms);
  s.learn_duration(1, 5ms);
  CHECK(s.queues.prefetch_depth(s.queue_of(0)) == 10);
  CHECK(s.queues.prefetch_depth(s.queue_of(1)) == 0);
}

}  // namespace
}  // namespace packrun::scheduler
