#include <fmt/core.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>

#include "node/node_fixture.h"
#include "support/catch.h"

using namespace packrun;
using namespace packrun::node;

TEST_CASE("when the rank is killed its keepers kill the tasks, run finally and remove scratch") {
  const TempDir folder;
  const pid_t rank = fork();
  if (rank == 0) {
    NodeFixture fixture;
    fixture.plan.folder = folder.path();
    protocol::StepCommand& step =
        fixture.step(fmt::format("echo {} > fixture; {} wait", fixture.folder.path(), kSpawnDescendants));
    step.finally = "echo $PACKRUN_SCRATCH > tidied";
    step.scratch = true;
    fixture.run();
    _exit(1);
  }
  NodeFixture waiter;
  const std::string keeper = waiter.await_line(folder / "keeper");
  kill(rank, SIGKILL);
  waitpid(rank, nullptr, 0);
  waiter.until([&] { return !process_runs(keeper); });
  CHECK_FALSE(process_runs(waiter.await_line(folder / "hidden")));
  CHECK_FALSE(process_runs(waiter.await_line(folder / "child")));
  CHECK(contains(waiter.read(folder / "tidied"), folder / "scratch/packrun-"));
  CHECK(std::filesystem::is_empty(folder / "scratch"));
  std::filesystem::remove_all(waiter.await_line(folder / "fixture"));
}
