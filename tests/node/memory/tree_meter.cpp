#include "node/memory_fixture.h"
#include "support/catch.h"

using namespace packrun;
using namespace packrun::node;

TEST_CASE("a task's whole tree counts, with orphans and the children of threads") {
  NodeFixture fixture;
  python_step(fixture, R"(
def hold(name): held = take(40); say(name); wait()
def orphan(): os.setsid(); os.fork() or hold("orphan")
threading.Thread(target=fork, args=(1, lambda n: hold("threaded"))).start()
fork(1, lambda n: orphan())
hold("main"))");
  fixture.start(fixture.task());
  for (const char* name : {"orphan", "threaded", "main"}) fixture.await_line(name);
  await_peak(fixture, mib(120));
  CHECK(steady_peak(fixture) < mib(180));
}

TEST_CASE("pages that four processes share count once, but four times where the scheduler sums RSS") {
  Capacity capacity = capacity_with(gib(4));
  capacity.sums_rss = GENERATE(false, true);
  NodeFixture fixture(capacity);
  const std::string memory = GENERATE("take(100); use = len", "mmap.mmap(-1, 100 << 20); use = touch");
  python_step(fixture,
              "held = " + memory + "; use(held)\nfork(3, lambda n: (use(held), say(f'child{n}'), wait()))");
  fixture.start(fixture.task());
  for (const char* name : {"child0", "child1", "child2"}) fixture.await_line(name);
  await_peak(fixture, capacity.sums_rss ? mib(400) : mib(100));
  CAPTURE(memory, capacity.sums_rss);
  CHECK(steady_peak(fixture) < (capacity.sums_rss ? mib(470) : mib(170)));
}

TEST_CASE("pages that forked processes copy by writing count for each") {
  NodeFixture fixture;
  python_step(fixture,
              "held = take(60)\nfork(3, lambda n: (say('forked'), wait('write'), touch(held), wait()))");
  fixture.start(fixture.task());
  fixture.await_line("forked");
  await_peak(fixture, mib(60));
  fixture.folder.write("write", "");
  await_peak(fixture, mib(240));
  CHECK(steady_peak(fixture) < mib(310));
}

TEST_CASE("a mapped file does not count, since the kernel can take its pages back") {
  NodeFixture fixture;
  python_step(fixture, R"(
with open("data", "wb") as data: data.truncate(150 << 20)
mapped = mmap.mmap(os.open("data", os.O_RDONLY), 0, prot=mmap.PROT_READ); mapped[::4096]; say("read"); wait())");
  const auto start = fixture.task();
  fixture.start(start);
  fixture.await_line("read");
  CHECK(steady_peak(fixture) < mib(50));
  fixture.folder.write("go", "");
  CHECK(fixture.end_of(start).peak < mib(60));
}
