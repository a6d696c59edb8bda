#include "scheduler/components_fixture.h"

namespace packrun::scheduler {
namespace {

TEST_CASE(
    "a starved queue reserves the node that frees first, and only tasks that end in time may backfill it") {
  ComponentsFixture s(
      "[steps.soon]\ntime = '10m'\n[steps.late]\ntime = '1h'\n[steps.gate]\n[steps.wide]\ncpus = 2\nafter = "
      "'gate'",
      {{2, gib(8)}, {2, gib(8)}});
  s.graph.finish(task(2), {1});
  const std::vector<order::Start> starts = s.dispatch();
  REQUIRE(starts.size() == 2);
  const NodeId first_free = s.slots.at(starts[1].slot).node;
  REQUIRE(starts[1].attempt.task == task(0));
  REQUIRE(first_free != s.slots.at(starts[0].slot).node);
  s.queue_ready_tasks();
  REQUIRE(s.dispatch().empty());
  ReadyQueue& wide = s.queue_of(3);
  CHECK_FALSE(s.backfill.node_for(wide));

  wide.priority.starved = true;
  s.backfill.review(wide, Instant{}, {});
  REQUIRE(s.backfill.node_for(wide) == first_free);
  s.pool.set_open(s.slots.at(starts[0].slot).node, false);
  CHECK(s.pool.find({}, 0, std::nullopt, Instant{5min}) == first_free);
  CHECK_FALSE(s.pool.find({}, 0, std::nullopt, Instant{20min}));

  s.backfill.cancel(wide);
  CHECK(s.pool.find({}, 0, std::nullopt, Instant{20min}) == first_free);
}

}  // namespace
}  // namespace packrun::scheduler
