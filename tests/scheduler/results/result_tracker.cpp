#include "scheduler/components_fixture.h"

namespace packrun::scheduler {
namespace {

using protocol::Ending;

/// `a` has exited 0 on node 0, and `b`, which waits for it, has exited 0 on node 1.
struct ProvisionalChain : ComponentsFixture {
  ProvisionalChain()
      : ComponentsFixture("[steps.a]\n[steps.b]\nafter = 'a'\ngpus = 1", {{8, gib(8)}, {1, gib(8), 1}}) {
    results.add(end(dispatch().at(0)));
    queue_ready_tasks();
    results.add(end(dispatch().at(0)));
  }
};

TEST_CASE("a confirmed attempt is final only after its parent") {
  ProvisionalChain s;
  s.results.on_confirmed(NodeId{1}, {1});
  CHECK(s.actions.finished.empty());
  CHECK(s.results.unfinished() == 2);
  s.results.on_confirmed(NodeId{0}, {1});
  REQUIRE(s.graph.changes().parents_committed == std::vector{task(1)});
  CHECK(s.results.on_parents_changed(task(1)));
  REQUIRE(s.actions.finished.size() == 2);
  CHECK(s.actions.finished[0].id.task == task(0));
  CHECK(s.graph.phase(task(1)) == TaskPhase::done);
  CHECK(s.results.unfinished() == 0);
}

TEST_CASE("an output that could not be synced fails its task, and interrupts the dependent for good") {
  ProvisionalChain s;
  s.results.on_confirmed(NodeId{1}, {1});
  s.results.on_confirmed(NodeId{0}, {1, {{1, "disk full"}}});
  s.results.on_parents_undone(s.graph.changes().parents_undone);
  REQUIRE(s.actions.finished.size() == 2);
  CHECK(s.actions.finished[0].disposition == Disposition::failed);
  CHECK(s.actions.finished[1].ended.ending == Ending::interrupted);
  CHECK(s.sizer.retry_state(task(1)).failures == 0);
  CHECK_FALSE(s.sizer.retry_state(task(1)).interrupted);
}

TEST_CASE("a failure that is cancelled before it is confirmed no longer counts") {
  ComponentsFixture s("[steps.a]", {{1, gib(8)}});
  s.results.add(s.end(s.dispatch().at(0), Ending::failed));
  CHECK(s.results.expected_failures() == 1);
  s.results.cancel_unconfirmed(NodeId{0}, Ending::interrupted, "stopped");
  CHECK(s.results.expected_failures() + s.retry_policy.failures() == 0);
  CHECK(s.graph.phase(task(0)) == TaskPhase::ready);
}

}  // namespace
}  // namespace packrun::scheduler
