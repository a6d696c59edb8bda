#include <fmt/core.h>
#include <sys/mman.h>

#include <csignal>
#include <filesystem>

#include "node/memory_fixture.h"
#include "packrun/base/owned.h"
#include "packrun/protocol/messages.h"
#include "support/catch.h"

#include <filesystem>
#include <fstream>
#include <thread>

using namespace packrun;
using namespace packrun::node;

namespace {

/// A folder in the real /dev/shm, which tasks find in the variable `shm`.
struct ShmFolder {
  ShmFolder() {
    REQUIRE(mkdtemp(path.data()) != nullptr);
    // Files are dated by a coarse clock.
    std::this_thread::sleep_for(20ms);
  }
  ~ShmFolder() { std::filesystem::remove_all(path); }

  protocol::StepCommand& step(NodeFixture& fixture, const std::string& lines) const {
    return python_step(fixture, fmt::format("def fill(name, mode='wb', size=40):\n"
                                            "  file = open('{}/' + name, mode)\n"
                                            "  for _ in range(size): file.write(take(1))\n"
                                            "  return file\nshm = '{}/'\n{}",
                                            path, path, lines));
  }
  bool has(const std::string& name) const { return std::filesystem::exists(resolve_path(path, name)); }

  std::string path = "/dev/shm/packrun-test.XXXXXX";
};

}  // namespace

TEST_CASE("a file in /dev/shm counts once towards the peak, whether it is mapped, closed or unlinked") {
  const ShmFolder shm;
  NodeFixture fixture;
  shm.step(
      fixture,
      fmt::format("file = fill('f', 'w+b', 100); file.flush(); wait('measured'); {}; say('next'); wait()",
                  GENERATE("file.close()", "data = mmap.mmap(file.fileno(), 0); touch(data)",
                           "os.remove(shm + 'f')")));
  const auto start = fixture.task();
  fixture.start(start);
  await_peak(fixture, mib(100));
  fixture.folder.write("measured", "");
  fixture.await_line("next");
  CHECK(steady_peak(fixture) < mib(140));
  fixture.folder.write("go", "");
  const auto ended = fixture.end_of(start);
  CHECK(contains(ended.note, "left 100M in the node's memory: " + shm.path + "/f") == shm.has("f"));
}

TEST_CASE("after a stop, only the files in /dev/shm that are the task's alone are removed") {
  const ShmFolder shm;
  std::ofstream(shm.path + "/older") << "x";
  std::this_thread::sleep_for(20ms);
  NodeFixture fixture;
  shm.step(
         fixture,
         "import signal; signal.signal(signal.SIGTERM, lambda *_: (say('warned'), os._exit(0)))\n"
         "files = [fill('own'), fill('older', 'r+b'), fill('appended', 'ab'), fill('used'), fill('output')]\n"
         "say('filled'); wait(); held = take(200); wait('never')")
      .outputs = {shm.path + "/output"};
  auto start = fixture.task();
  start.max_memory = mib(300);
  fixture.start(start);
  fixture.await_line("filled");
  await_peak(fixture, mib(160));
  const std::ifstream reader(shm.path + "/used");
  fixture.folder.write("go", "");

  const auto ended = fixture.end_of(start);
  CHECK(ended.ending == protocol::Ending::over_max_memory);
  CHECK(fixture.exists("warned"));
  CHECK_FALSE(shm.has("own"));
  for (const char* name : {"older", "appended", "used", "output"}) CHECK(shm.has(name));
  CHECK(contains(ended.note, "removed 40M that it left: " + shm.path + "/own"));
  CHECK(contains(ended.note, shm.path + "/used"));
}

TEST_CASE(
    "a file that someone else made is neither charged to a task that opens it for writing nor removed") {
  const ShmFolder shm;
  NodeFixture fixture;
  shm.step(
      fixture,
      "say('began'); wait(); file = open(shm + 'index', 'r+b'); say('opened'); wait('read')\n"
      "data = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ); data[::4096]; say('mapped'); wait('never')");
  auto start = fixture.task();
  start.max_memory = mib(60);
  fixture.start(start);
  fixture.await_line("began");
  std::ofstream(shm.path + "/index") << std::string(1 << 20, 'x');
  fixture.folder.write("go", "");
  fixture.await_line("opened");
  std::ofstream(shm.path + "/index", std::ios::app) << std::string(100 << 20, 'x');
  fixture.folder.write("read", "");
  fixture.await_line("mapped");
  CHECK(steady_peak(fixture) < mib(60));

  fixture.node.handle(order::Stop{start.slot});
  CHECK(fixture.end_of(start).ending == protocol::Ending::interrupted);
  CHECK(shm.has("index"));
}

TEST_CASE(
    "a persistent command's task is not charged for the files of earlier ones, and does not remove them") {
  const ShmFolder shm;
  NodeFixture fixture;
  shm.step(fixture,
           "for n, line in enumerate(sys.stdin):\n"
           "  with fill(str(n)): time.sleep(0.2 if n < 3 else 600)\n"
           "  os.write(3, b'ok\\n')")
      .persistent = true;
  const auto first = fixture.task();
  const auto run = [&](const char* item, Duration timeout) {
    auto start = fixture.behind(first, item);
    start.max_memory = mib(100);
    start.timeout = timeout;
    return fixture.run(start).ending;
  };
  for (const char* item : {"a", "b", "c"}) CHECK(run(item, 1min) == protocol::Ending::done);
  CHECK(run("d", 1s) == protocol::Ending::timed_out);
  for (const char* name : {"0", "1", "2"}) CHECK(shm.has(name));
}
