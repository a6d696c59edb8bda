#include "node/node_fixture.h"
#include "support/catch.h"

using namespace packrun;
using namespace packrun::node;

TEST_CASE("what an unfinished attempt changed is renamed to *.partial before the next") {
  NodeFixture fixture;
  protocol::StepCommand& step = fixture.step(
      "ls out > seen; [ -e out/new ] || echo $PACKRUN_ATTEMPT > out/new; echo x >> out/changed;"
      "[ $PACKRUN_ATTEMPT != 1 ]");
  step.outputs = {"out/new", "out/changed", "out/untouched"};
  const bool resumable = step.resumable = GENERATE(false, true);
  fixture.folder.write("out/changed", "old\n");
  fixture.folder.write("out/untouched", "old\n");
  const auto first = fixture.task(), second = fixture.again(first);
  CHECK(fixture.run(first).ending == protocol::Ending::failed);
  CHECK(fixture.run(second).ending == protocol::Ending::done);
  CHECK(fixture.read("seen") ==
        (resumable ? "changed\nnew\nuntouched\n" : "changed.partial\nnew.partial\nuntouched\n"));

  // A finished attempt's outputs stay where they are when the task is run again.
  fixture.until([&] { return !fixture.exists("state/unfinished/a%2Fx"); });
  fixture.run(fixture.again(second));
  CHECK(fixture.read("out/new") == (resumable ? "1\n" : "2\n"));
}

TEST_CASE("the outputs of a task that exits 0 on a stop signal are renamed to *.partial by the next run") {
  NodeFixture stopped, next;
  next.plan.folder = stopped.plan.folder;
  next.plan.state_folder = stopped.plan.state_folder;
  stopped.step("echo half > out; kill -TERM $PPID").outputs = {"out"};
  next.step("[ -e out ] || echo whole > out").outputs = {"out"};
  stopped.run();
  stopped.finish();
  CHECK(next.run().ending == protocol::Ending::done);
  CHECK(stopped.read("out") == "whole\n");
  CHECK(stopped.read("out.partial") == "half\n");
}
