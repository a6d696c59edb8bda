#include <fmt/core.h>
#include <sys/mman.h>

#include <csignal>
#include <filesystem>

#include "node/memory_fixture.h"
#include "packrun/base/owned.h"
#include "packrun/protocol/messages.h"
#include "support/catch.h"

using namespace packrun;
using namespace packrun::node;

TEST_CASE("the recorded peak includes a spike just before exit") {
  NodeFixture fixture;
  python_step(fixture, "time.sleep(0.3); take(100); os._exit(0)");
  const Bytes peak = fixture.run().peak;
  CHECK(peak > mib(100));
  CHECK(peak < mib(140));
}

TEST_CASE("a data set in shared memory counts once, however many tasks map it") {
  const FakeKernel kernel;
  kernel.root.write("proc/meminfo", "MemTotal: 67108864 kB\nMemAvailable: 60000000 kB\nShmem: 102400 kB\n");
  NodeFixture fixture(kernel.capacity(std::nullopt));
  const Fd data(memfd_create("data", MFD_CLOEXEC));
  REQUIRE(ftruncate(data.get(), mib(100).count()) == 0);
  python_step(fixture, fmt::format("data = mmap.mmap(os.open('/proc/{}/fd/{}', os.O_RDWR), 0)\n"
                                   "touch(data); say(item); wait()",
                                   getpid(), data.get()));
  for (const char* item : {"1", "2", "3", "4"}) fixture.start(with_budget(fixture.task(0, item), mib(200)));
  for (const char* item : {"1", "2", "3", "4"}) fixture.await_line(item);
  const Bytes own = own_size();
  steady_peak(fixture);
  CHECK(fixture.all<report::Usage>().back().used > mib(100));
  CHECK(fixture.all<report::Usage>().back().used < own * 2 + mib(180));
}

TEST_CASE("a task may outgrow its budget while there is room, and then keeps others from starting") {
  const Bytes own = own_size(), limit = own * 4 + mib(800);
  NodeFixture fixture(capacity_with(limit));
  python_step(fixture, fmt::format("held = take({}); say('grown'); wait()", (own.count() >> 20) + 100));
  fixture.step("echo > began; until [ -e go ]; do sleep 0.01; done");
  const Bytes rest = limit - protocol::memory_reserve(limit) - mib(64) - own;
  const auto running = with_budget(fixture.task(1), rest), queued = fixture.behind(running, "y"),
             grower = fixture.task(0);
  fixture.start(running);
  fixture.start(queued);
  fixture.await_line("began");
  fixture.start(grower);
  fixture.await_return(queued);
  CHECK(fixture.all<report::Usage>().back().excess > Bytes{});

  const auto small = fixture.task(1);
  fixture.await_line("grown");
  fixture.start(small);
  fixture.await_return(small);
  fixture.folder.write("go", "");
  CHECK(fixture.end_of(grower).ending == protocol::Ending::done);
  CHECK(fixture.end_of(running).ending == protocol::Ending::done);
}

TEST_CASE("when the node nears its limit the task that is over budget is stopped, and no other") {
  const Bytes limit = own_size() + mib(400);
  NodeFixture fixture(capacity_with(limit));
  python_step(fixture, "held = take(100); say('holding'); wait()");
  protocol::StepCommand& step =
      python_step(fixture, "fork(2, lambda n: (climb(1000), wait())); say('went-on')");
  step.finally = "echo > tidied";
  const auto modest = with_budget(fixture.task(0), mib(150)), greedy = fixture.task(1),
             queued = fixture.behind(greedy, "y");
  fixture.start(modest);
  fixture.await_line("holding");
  fixture.start(greedy);
  fixture.start(queued);

  const auto ended = fixture.end_of(greedy);
  CHECK(ended.ending == protocol::Ending::memory_stop);
  CHECK_FALSE(ended.alone);
  CHECK(ended.peak > mib(200));
  CHECK(contains(ended.reason, "over its budget of 64M"));
  CHECK(fixture.exists("tidied"));
  CHECK_FALSE(fixture.exists("went-on"));
  fixture.await_return(queued);
  fixture.folder.write("go", "");
  CHECK(fixture.end_of(modest).ending == protocol::Ending::done);
}

TEST_CASE("a task that fills the node by itself is stopped as alone, persistent or not") {
  // The node is blamed instead if this process, which belongs to no task, takes much of it.
  const Bytes limit = own_size() * 5 + mib(200);
  NodeFixture fixture(capacity_with(limit));
  python_step(fixture, fmt::format("held = climb({}); wait()", limit.count() >> 19)).persistent =
      GENERATE(false, true);
  const auto ended = fixture.run();
  CHECK(ended.ending == protocol::Ending::memory_stop);
  CHECK(ended.alone);
}

TEST_CASE("a task that passes max_memory fails, however briefly it does") {
  NodeFixture fixture;
  python_step(fixture, GENERATE("held = take(100); wait()", "take(100); os._exit(0)"));
  auto start = fixture.task();
  start.max_memory = mib(80);
  const auto ended = fixture.run(start);
  CHECK(ended.ending == protocol::Ending::over_max_memory);
  CHECK(contains(ended.reason, "past its max_memory of 80M"));
}
