#include "node/node_fixture.h"
#include "support/catch.h"

using namespace packrun;
using namespace packrun::node;

TEST_CASE("no process outlives its task, however it forked") {
  NodeFixture fixture;
  fixture.step(kSpawnDescendants);
  CHECK(fixture.run().ending == protocol::Ending::done);
  CHECK_FALSE(process_runs(fixture.await_line("hidden")));
  CHECK_FALSE(process_runs(fixture.await_line("child")));
}
