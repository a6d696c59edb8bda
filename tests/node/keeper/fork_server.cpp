#include <csignal>
#include <filesystem>

#include "node/node_fixture.h"
#include "support/catch.h"

using namespace packrun;
using namespace packrun::node;

TEST_CASE("a killed keeper fails only its running attempt, and leaves nothing behind") {
  NodeFixture fixture;
  fixture.step(std::string(kSpawnDescendants) + "wait").scratch = true;
  fixture.step("true");
  const auto first = fixture.task(), queued = fixture.behind(first, "y");
  fixture.start(first);
  fixture.start(queued);
  kill(std::stoi(fixture.await_line("keeper")), SIGKILL);

  CHECK(fixture.end_of(first).ending == protocol::Ending::failed);
  CHECK_FALSE(process_runs(fixture.await_line("hidden")));
  fixture.await_return(queued);
  CHECK(fixture.run(fixture.task(1)).ending == protocol::Ending::done);
  fixture.finish();
  CHECK(std::filesystem::is_empty(fixture.folder / "scratch"));
}

TEST_CASE("a keeper survives a stop signal and reports it once, and nothing more begins") {
  NodeFixture fixture;
  fixture.step("echo $PPID > keeper; until [ -e go ]; do sleep 0.01; done");
  const auto first = fixture.task(), queued = fixture.behind(first, "y");
  fixture.start(first);
  fixture.start(queued);
  const int keeper = std::stoi(fixture.await_line("keeper"));
  kill(keeper, SIGTERM);
  CHECK(fixture.await<report::Signalled>().signal == SIGTERM);
  kill(keeper, SIGUSR1);
  fixture.await_return(queued);
  fixture.folder.write("go", "");
  CHECK(fixture.end_of(first).ending == protocol::Ending::interrupted);

  const auto late = fixture.task();
  fixture.start(late);
  fixture.await_return(late);
  CHECK(fixture.all<report::Signalled>().size() == 1);
  fixture.node.signalled(SIGINT);
  fixture.finish();
  CHECK(fixture.all<report::Signalled>().size() == 2);
  CHECK(fixture.all<report::Confirmed>().empty());
}
