#include "run_fixture.h"

namespace packrun::controller {
namespace {

TEST_CASE("a run whose setup fails on every node is refused, and writes nothing") {
  store::MemoryFileSystem files;
  RunFixture s(files, "[steps.a]");
  CHECK(s.take<order::Prepare>().size() == 1);
  s.pass(100ms);
  s.run.handle(NodeId{0}, report::Ready{"no such module"});
  CHECK_THROWS_AS(s.pass(100ms), UserError);
  CHECK(s.history().runs.empty());
}

TEST_CASE("a run joins a live one with the same workflow, and is refused with another") {
  store::MemoryFileSystem files;
  RunFixture first(files, "[steps.a]\n[steps.b]");
  first.start_first_task();
  const bool same = GENERATE(true, false);
  RunFixture second(files, same ? "[steps.a]\n[steps.b]" : "[steps.c]", 2);
  const auto run_both = [&] {
    second.hear(report::Ready{});
    for (int turn = 0; turn < 30; ++turn) {
      first.pass(100ms);
      second.pass(100ms);
    }
  };
  if (same) {
    run_both();
    CHECK(second.take<order::Start>().at(0).attempt.task.step == StepId{1});
  } else {
    CHECK_THROWS_AS(run_both(), UserError);
  }
}

TEST_CASE("a dead run's tasks are taken over at once, and the nodes clear its leftovers") {
  store::MemoryFileSystem files;
  RunFixture dead(files, "[steps.a]");
  dead.start_first_task();
  dead.pass(1s);
  RunFixture next(files, "[steps.a]", 2);
  next.peers = Liveness::gone;
  next.hear(report::Ready{});
  next.pass(500ms);
  CHECK(next.take<order::Start>().at(0).attempt.number == 2);
  CHECK(std::ranges::count(next.take<order::Renew>(), std::vector{RunId{1}}, &order::Renew::dead_runs) == 1);
}

}  // namespace
}  // namespace packrun::controller
