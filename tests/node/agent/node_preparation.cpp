#include "node/node_fixture.h"
#include "support/catch.h"

using namespace packrun;
using namespace packrun::node;

TEST_CASE("a failed setup says what it printed") {
  NodeFixture fixture;
  const char* lines = GENERATE("echo no module foo; false; true", "echo no module foo; false && true");
  SECTION("for the node") {
    fixture.plan.setup = lines;
    CHECK(fixture.prepare().error == "`setup` failed: exit status 1; it last printed:\nno module foo");
  }
  SECTION("for one step, whose tasks alone fail") {
    fixture.step("true").setup = lines;
    fixture.step("true");
    CHECK(fixture.run().reason == "the `setup` of `a` failed: exit status 1: no module foo");
    CHECK(fixture.run(fixture.task(1)).ending == protocol::Ending::done);
  }
}

TEST_CASE("heartbeats go on while setup runs") {
  NodeFixture fixture;
  fixture.plan.setup = "sleep 600";
  fixture.node.handle(fixture.plan);
  fixture.until([&] { return fixture.all<report::Usage>().size() >= 2; });
  fixture.finish();
  CHECK(fixture.all<report::Ready>().empty());
}
