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

TEST_CASE("only a task that loses a process while the kernel counts an OOM kill is stopped for it") {
  const FakeKernel kernel(GENERATE(true, false));
  NodeFixture fixture(kernel.capacity());
  fixture.step("kill -9 $$");

  python_step(fixture, "held = take(20); say(item); wait('end')");
  // As the kernel does, the child counts its kill before it dies. Its parent notices nothing.
  python_step(fixture,
              fmt::format("def die(n): held = take(100); os.write(os.open('{}', os.O_WRONLY), b'oom_kill "
                          "6\\n'); os.kill(os.getpid(), 9)\n"
                          "time.sleep(0.1); fork(1, die); {}",
                          kernel.capacity().oom_counter, GENERATE("pass", "wait('never')", "sys.exit(1)")));
  CHECK(fixture.run().ending == protocol::Ending::failed);

  const auto bystander = fixture.task(1, "bystander");
  fixture.start(bystander);
  fixture.await_line("bystander");
  const auto ended = fixture.run(fixture.task(2));
  CHECK(ended.ending == protocol::Ending::memory_stop);
  CHECK(contains(ended.reason, "was killed by the kernel"));
  CHECK(contains(fixture.await<report::Notice>().text, "256M more is kept free"));

  fixture.folder.write("end", "");
  CHECK(fixture.end_of(bystander).ending == protocol::Ending::done);
}
