#include <csignal>
#include <thread>

#include "node/node_fixture.h"
#include "support/catch.h"

using namespace packrun;
using namespace packrun::node;
using namespace std::chrono_literals;

TEST_CASE("Revoke returns what has not begun and leaves the running attempt alone") {
  NodeFixture fixture;
  fixture.step("echo > began; until [ -e go ]; do sleep 0.01; done");
  const auto first = fixture.task(), queued = fixture.behind(first, "y");
  fixture.start(first);
  fixture.start(queued);
  fixture.await_line("began");
  fixture.node.handle(order::Revoke{first.slot});
  fixture.await_return(queued);
  fixture.folder.write("go", "");
  CHECK(fixture.end_of(first).ending == protocol::Ending::done);
  CHECK(fixture.all<report::Began>().size() == 1);
}

TEST_CASE("a stopped task gets its signal and its grace, and is not done even if it exits 0") {
  NodeFixture fixture;
  fixture.folder.write("train", R"(trap 'sleep 0.4; echo > saved; exit 0' USR2; echo > began
                               while :; do sleep 0.01 || true; done)");
  const char* run = GENERATE("bash train", "bash train; echo > went-on", "bash -c 'bash train; true' | cat");
  CAPTURE(run);
  fixture.step(run).stop_signal = SIGUSR2;
  const auto start = fixture.task();
  fixture.start(start);
  fixture.await_line("began");
  fixture.node.handle(order::Stop{start.slot, 10min});
  CHECK(fixture.end_of(start).ending == protocol::Ending::interrupted);
  if (!contains(run, "cat")) CHECK(fixture.exists("saved"));
  CHECK_FALSE(fixture.exists("went-on"));
}

TEST_CASE("a second Stop shortens the grace") {
  NodeFixture fixture;
  fixture.step("trap 'echo > warned' TERM; echo > began; while :; do sleep 0.01 || true; done");
  const auto start = fixture.task();
  fixture.start(start);
  fixture.await_line("began");
  fixture.node.handle(order::Stop{start.slot, 10min});
  fixture.await_line("warned");
  CHECK(fixture.all<report::Ended>().empty());
  fixture.node.handle(order::Stop{start.slot, 0s});
  CHECK(fixture.end_of(start).exit_code == 128 + SIGKILL);
}

TEST_CASE("a task that passes its timeout is stopped, and the slot goes on") {
  NodeFixture fixture;
  fixture.step("trap '' TERM; [ $item = quick ] || sleep 600").stop_grace = 50ms;
  auto slow = fixture.task();
  slow.timeout = 200ms;
  fixture.start(slow);
  CHECK(fixture.run(fixture.behind(slow, "quick")).ending == protocol::Ending::done);
  CHECK(fixture.end_of(slow).ending == protocol::Ending::timed_out);
  CHECK(fixture.end_of(slow).reason == "timed out after 200ms");
}

TEST_CASE(
    "keepers pause their tasks when the lease lapses, even if the rank is frozen, and that time is not "
    "theirs") {
  NodeFixture fixture;
  fixture.plan.lease = 1500ms;
  fixture.step("echo $$ > pid; until [ -e go ]; do sleep 0.01; done");
  fixture.step("true");
  auto start = fixture.task();
  start.timeout = 3s;
  fixture.start(start);
  const std::string pid = fixture.await_line("pid");
  const auto is_stopped = [&] { return contains(fixture.read("/proc/" + pid + "/stat"), ") T "); };
  const Instant began = monotonic_now();
  while (!is_stopped() && monotonic_now() < began + 60s) std::this_thread::sleep_for(20ms);
  CHECK(is_stopped());

  fixture.renews = false;
  fixture.folder.write("go", "");
  fixture.node.handle(order::Renew{.heard = Duration{}});  // It was held up on its way.
  const auto refused = fixture.task(1);
  fixture.start(refused);
  fixture.await_return(refused);
  fixture.until([&] { return monotonic_now() > began + *start.timeout; });
  CHECK(is_stopped());

  fixture.renews = true;
  CHECK(fixture.end_of(start).ending == protocol::Ending::done);
  CHECK(fixture.run(fixture.task(1)).ending == protocol::Ending::done);
}

TEST_CASE("a paused task that is told to stop is killed, and its `finally` does not run") {
  NodeFixture fixture;
  fixture.plan.lease = 1s;
  fixture.step("echo > began; sleep 600").finally = "echo > finished";
  const auto start = fixture.task();
  fixture.start(start);
  fixture.await_line("began");
  fixture.renews = false;
  fixture.until([&] { return std::ranges::any_of(fixture.all<report::Usage>(), &report::Usage::paused); });
  fixture.node.handle(order::Stop{start.slot, 0s});
  CHECK(fixture.end_of(start).ending == protocol::Ending::interrupted);
  CHECK_FALSE(fixture.exists("finished"));
}

TEST_CASE("a task that signals its parent stops only itself") {
  NodeFixture fixture;
  const std::string kill = GENERATE("kill $PPID", "/bin/kill -USR1 $PPID", "setsid -w kill -INT $PPID");
  CAPTURE(kill);
  fixture.step("[ $item = y ] || { " + kill + "; sleep 600; }");
  const auto first = fixture.task();
  fixture.start(first);
  CHECK(fixture.run(fixture.behind(first, "y")).ending == protocol::Ending::done);
  CHECK(fixture.end_of(first).ending == protocol::Ending::failed);
  CHECK(contains(fixture.end_of(first).reason, "to its parent"));
  CHECK(fixture.all<report::Signalled>().empty());
}
