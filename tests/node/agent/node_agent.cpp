#include "node/node_fixture.h"
#include "support/catch.h"

using namespace packrun;
using namespace packrun::node;
using namespace std::chrono_literals;

TEST_CASE("a slot runs its attempts in order, and their ends are confirmed later") {
  NodeFixture fixture;
  fixture.step("echo $item >> order");
  const auto first = fixture.task(0, "1"), second = fixture.behind(first, "2"),
             third = fixture.behind(first, "3");
  const Instant before = monotonic_now();
  for (const auto& start : {first, second, third}) fixture.start(start);

  const auto ended = fixture.end_of(third);
  CHECK(ended.ending == protocol::Ending::done);
  CHECK(ended.exit_code == 0);
  CHECK(ended.reason.empty());
  CHECK(ended.peak > Bytes{});
  CHECK(fixture.read("order") == "1\n2\n3\n");
  CHECK(fixture.all<report::Began>().size() == 3);
  fixture.await<report::Confirmed>();
  CHECK(monotonic_now() - before >= 250ms);
  fixture.until([&] { return fixture.all<report::Confirmed>().back().count == 3; });
  fixture.finish();
}

TEST_CASE("Finish kills what is left") {
  NodeFixture fixture;
  fixture.step(std::string(kSpawnDescendants) + "wait");
  fixture.start(fixture.task());
  fixture.await_line("keeper");
  fixture.finish();
  CHECK_FALSE(process_runs(fixture.await_line("hidden")));
  CHECK(fixture.await<report::Ended>().ending == protocol::Ending::interrupted);
}

TEST_CASE("a pinned slot runs on its own CPUs, and a slot that finds none free runs on all") {
  Capacity capacity = capacity_with(gib(4));
  const std::vector<int> cpus = capacity.cpu_ids;
  capacity.cpu_locations = {{.id = cpus.back()}};
  NodeFixture fixture(capacity);
  fixture.step(
      "grep Cpus_allowed_list /proc/self/status | cut -f2 > $item; until [ -e go ]; do sleep 0.01; done");
  fixture.step("env -u OMP_NUM_THREADS nproc > count");
  fixture.start(fixture.task(0, "pinned"));
  CHECK(fixture.await_line("pinned") == std::to_string(cpus.back()));
  fixture.run(fixture.task(1));
  CHECK(fixture.await_line("count") == std::to_string(cpus.size()));
}
