#include <fmt/core.h>

#include <filesystem>

#include "node/memory_fixture.h"
#include "packrun/node/guard.h"
#include "support/catch.h"

using namespace packrun;
using namespace packrun::node;

TEST_CASE("the job's cgroup counts what no process holds, but not its cache") {
  const FakeKernel kernel(GENERATE(true, false));
  kernel.set_use(gib(1), mib(3000));
  NodeFixture fixture(kernel.capacity());
  fixture.step("echo > $item; sleep 600");
  const auto older = fixture.task(0, "older"), younger = fixture.task(0, "younger");
  fixture.start(older);
  fixture.await_line("older");
  CHECK(fixture.await<report::Usage>().used == gib(1));
  fixture.start(younger);
  fixture.await_line("younger");
  steady_peak(fixture);
  CHECK(fixture.all<report::Ended>().empty());

  kernel.set_use(guard::kill_threshold(gib(4)) + kib(4), {});
  const auto ended = fixture.end_of(younger);
  CHECK(ended.ending == protocol::Ending::crowded_out);
  CHECK(contains(ended.reason, "belonged to no task"));
}

TEST_CASE("other programs on a laptop count only once it runs short") {
  const FakeKernel kernel;
  std::filesystem::remove_all(kernel.root / "cg");
  kernel.set_available(gib(20));
  NodeFixture fixture(kernel.capacity(std::nullopt));
  fixture.prepare();
  CHECK(fixture.await<report::Usage>().excess == Bytes{});
  kernel.set_available(gib(1));
  fixture.until([&] { return fixture.all<report::Usage>().back().excess > gib(60); });
}

TEST_CASE("files that tasks leave in /dev/shm count where there is no cgroup to ask") {
  const FakeKernel kernel;
  std::filesystem::remove_all(kernel.root / "cg");
  std::filesystem::create_directories(kernel.root / "dev/shm");
  NodeFixture fixture(kernel.capacity(std::nullopt));
  fixture.step(fmt::format("head -c 80M /dev/zero > {0}; sync {0}", kernel.root / "dev/shm/file"));
  fixture.prepare();
  const Bytes before = fixture.await<report::Usage>().used;
  fixture.run();
  fixture.until([&] { return fixture.all<report::Usage>().back().used > before + mib(78); });
  CHECK(fixture.all<report::Usage>().back().used < before * 2 + mib(100));
}
