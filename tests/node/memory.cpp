// The guard, on real processes. What the kernel says of cgroups and of the machine comes from a made-up tree.

#include <fmt/core.h>
#include <sys/mman.h>

#include <filesystem>

#include "node/diagnosis.h"
#include "packrun/base/files.h"
#include "packrun/base/owned.h"
#include "packrun/node/guard.h"
#include "rig.h"
#include "support/catch.h"

using namespace packrun;
using namespace packrun::node;
using namespace std::chrono_literals;

namespace {

/// A step that runs Python lines. Sizes are in MiB.
protocol::StepCommand& python_step(Rig& rig, const std::string& lines) {
  const std::string name = fmt::format("step{}.py", rig.plan.steps.size());
  rig.folder.write(name, R"(
import mmap, os, sys, threading, time
item = os.environ.get("item")
def take(size): return bytearray(b"x") * (size << 20)
def touch(memory): memory[::4096] = b"y" * (len(memory) // 4096)
def say(name): open(name, "w").write("\n")
def wait(name="go"):
    while not os.path.exists(name): time.sleep(0.01)
def fork(count, work):
    children = [pid for pid in (os.fork() or (work(n), os._exit(0)) for n in range(count))]
    for pid in children: os.waitpid(pid, 0)
def climb(size): return [take(8) for _ in range(size // 8)]
)" + lines + "\n");
  return rig.step("python3 -S " + name);
}

order::Start with_budget(order::Start start, Bytes budget) {
  start.reservation.memory = budget;
  return start;
}

/// This process and its keepers count too, and are large under a sanitizer.
Bytes own_size() {
  Rig rig;
  rig.prepare();
  return rig.await<report::Usage>().used * 3;
}

/// The peak that the guard has seen, once two more heartbeats have passed.
Bytes steady_peak(Rig& rig) {
  const std::size_t seen = rig.all<report::Usage>().size();
  const Instant from = monotonic_now();
  rig.until([&] { return rig.all<report::Usage>().size() > seen + 1 && monotonic_now() > from + 1s; });
  return rig.all<report::Usage>().back().slots.at(0).peak;
}

void await_peak(Rig& rig, Bytes least) {
  rig.until([&] {
    const auto usage = rig.all<report::Usage>();
    return !usage.empty() && !usage.back().slots.empty() && usage.back().slots[0].peak >= least;
  });
}

/// A job's cgroup of 4G on a machine of 64G.
struct FakeKernel {
  explicit FakeKernel(bool second_version = true) : v2(second_version) {
    set_available(gib(60));
    root.write("proc/self/cgroup", v2 ? "0::/job\n" : "4:memory:/job\n");
    root.write("proc/self/mountinfo",
               fmt::format("30 22 0:26 / /cg rw - {} cgroup rw,memory\n", v2 ? "cgroup2" : "cgroup"));
    root.write(v2 ? "cg/job/memory.max" : "cg/job/memory.limit_in_bytes", std::to_string(gib(4).count()));
    set_use({}, {});
    set_oom_kills(5);
  }

  void set_available(Bytes size) const {
    root.write("proc/meminfo",
               fmt::format("MemTotal: 67108864 kB\nMemAvailable: {} kB\n", size.count() / 1024));
  }
  void set_use(Bytes firm, Bytes cache) const {
    root.write("cg/job/memory.stat",
               fmt::format("inactive_file {0}\ntotal_inactive_file {0}\ntotal_active_anon {1}\n",
                           cache.count(), firm.count()));
    root.write("cg/job/memory.current", std::to_string((firm + cache).count()));
  }
  void set_oom_kills(int count) const {
    root.write(v2 ? "cg/job/memory.events" : "cg/job/memory.oom_control",
               fmt::format("oom_kill_disable 0\noom_kill {}\n", count));
  }
  Capacity capacity(std::optional<Grant> grant = Grant{}) const {
    return detect_capacity({.grant = std::move(grant),
                            .stated = {.gpus = 0},
                            .ranks = {own_rank_view({})},
                            .root = root.path(),
                            .environment = {}});
  }

  bool v2;
  TempDir root;
};

}  // namespace

TEST_CASE("the recorded peak includes a spike just before exit") {
  Rig rig;
  python_step(rig, "time.sleep(0.3); take(100); os._exit(0)");
  const Bytes peak = rig.run().peak;
  CHECK(peak > mib(100));
  CHECK(peak < mib(140));
}

TEST_CASE("a task's whole tree counts, with orphans and the children of threads") {
  Rig rig;
  python_step(rig, R"(
def hold(name): held = take(40); say(name); wait()
def orphan(): os.setsid(); os.fork() or hold("orphan")
threading.Thread(target=fork, args=(1, lambda n: hold("threaded"))).start()
fork(1, lambda n: orphan())
hold("main"))");
  rig.start(rig.task());
  for (const char* name : {"orphan", "threaded", "main"}) rig.await_line(name);
  await_peak(rig, mib(120));
  CHECK(steady_peak(rig) < mib(180));
}

TEST_CASE("pages that four processes share count once, but four times where the scheduler sums RSS") {
  Capacity capacity = capacity_with(gib(4));
  capacity.sums_rss = GENERATE(false, true);
  Rig rig(capacity);
  const std::string memory = GENERATE("take(100); use = len", "mmap.mmap(-1, 100 << 20); use = touch");
  python_step(rig,
              "held = " + memory + "; use(held)\nfork(3, lambda n: (use(held), say(f'child{n}'), wait()))");
  rig.start(rig.task());
  for (const char* name : {"child0", "child1", "child2"}) rig.await_line(name);
  await_peak(rig, capacity.sums_rss ? mib(400) : mib(100));
  CAPTURE(memory, capacity.sums_rss);
  CHECK(steady_peak(rig) < (capacity.sums_rss ? mib(470) : mib(170)));
}

TEST_CASE("pages that forked processes copy by writing count for each") {
  Rig rig;
  python_step(rig, "held = take(60)\nfork(3, lambda n: (say('forked'), wait('write'), touch(held), wait()))");
  rig.start(rig.task());
  rig.await_line("forked");
  await_peak(rig, mib(60));
  rig.folder.write("write", "");
  await_peak(rig, mib(240));
  CHECK(steady_peak(rig) < mib(310));
}

TEST_CASE("a data set in shared memory counts once, however many tasks map it") {
  const FakeKernel kernel;
  kernel.root.write("proc/meminfo", "MemTotal: 67108864 kB\nMemAvailable: 60000000 kB\nShmem: 102400 kB\n");
  Rig rig(kernel.capacity(std::nullopt));
  const Fd data(memfd_create("data", MFD_CLOEXEC));
  REQUIRE(ftruncate(data.get(), mib(100).count()) == 0);
  python_step(rig, fmt::format("data = mmap.mmap(os.open('/proc/{}/fd/{}', os.O_RDWR), 0)\n"
                               "touch(data); say(item); wait()",
                               getpid(), data.get()));
  for (const char* item : {"1", "2", "3", "4"}) rig.start(with_budget(rig.task(0, item), mib(200)));
  for (const char* item : {"1", "2", "3", "4"}) rig.await_line(item);
  const Bytes own = own_size();
  steady_peak(rig);
  CHECK(rig.all<report::Usage>().back().used > mib(100));
  CHECK(rig.all<report::Usage>().back().used < own * 2 + mib(180));
}

TEST_CASE("a mapped file does not count, since the kernel can take its pages back") {
  Rig rig;
  python_step(rig, R"(
with open("data", "wb") as data: data.truncate(150 << 20)
mapped = mmap.mmap(os.open("data", os.O_RDONLY), 0, prot=mmap.PROT_READ); mapped[::4096]; say("read"); wait())");
  const auto start = rig.task();
  rig.start(start);
  rig.await_line("read");
  CHECK(steady_peak(rig) < mib(50));
  rig.folder.write("go", "");
  CHECK(rig.end_of(start).peak < mib(60));
}

TEST_CASE("a task may outgrow its budget while there is room, and then keeps others from starting") {
  const Bytes own = own_size(), limit = own * 4 + mib(800);
  Rig rig(capacity_with(limit));
  python_step(rig, fmt::format("held = take({}); say('grown'); wait()", (own.count() >> 20) + 100));
  rig.step("echo > began; until [ -e go ]; do sleep 0.01; done");
  const Bytes rest = limit - protocol::memory_reserve(limit) - mib(64) - own;
  const auto running = with_budget(rig.task(1), rest), queued = rig.behind(running, "y"),
             grower = rig.task(0);
  rig.start(running);
  rig.start(queued);
  rig.await_line("began");
  rig.start(grower);
  rig.await_return(queued);
  CHECK(rig.all<report::Usage>().back().excess > Bytes{});

  const auto small = rig.task(1);
  rig.await_line("grown");
  rig.start(small);
  rig.await_return(small);
  rig.folder.write("go", "");
  CHECK(rig.end_of(grower).ending == protocol::Ending::done);
  CHECK(rig.end_of(running).ending == protocol::Ending::done);
}

TEST_CASE("when the node nears its limit the task that is over budget is stopped, and no other") {
  const Bytes limit = own_size() + mib(400);
  Rig rig(capacity_with(limit));
  python_step(rig, "held = take(100); say('holding'); wait()");
  protocol::StepCommand& step = python_step(rig, "fork(2, lambda n: (climb(1000), wait())); say('went-on')");
  step.finally = "echo > tidied";
  const auto modest = with_budget(rig.task(0), mib(150)), greedy = rig.task(1),
             queued = rig.behind(greedy, "y");
  rig.start(modest);
  rig.await_line("holding");
  rig.start(greedy);
  rig.start(queued);

  const auto ended = rig.end_of(greedy);
  CHECK(ended.ending == protocol::Ending::memory_stop);
  CHECK_FALSE(ended.alone);
  CHECK(ended.peak > mib(200));
  CHECK(contains(ended.reason, "over its budget of 64M"));
  CHECK(rig.exists("tidied"));
  CHECK_FALSE(rig.exists("went-on"));
  rig.await_return(queued);
  rig.folder.write("go", "");
  CHECK(rig.end_of(modest).ending == protocol::Ending::done);
}

TEST_CASE("a task that fills the node by itself is stopped as alone, persistent or not") {
  Rig rig(capacity_with(own_size() + mib(200)));
  python_step(rig, "held = climb(2000); wait()").persistent = GENERATE(false, true);
  const auto ended = rig.run();
  CHECK(ended.ending == protocol::Ending::memory_stop);
  CHECK(ended.alone);
}

TEST_CASE("a task that passes max_memory fails, however briefly it does") {
  Rig rig;
  python_step(rig, GENERATE("held = take(100); wait()", "take(100); os._exit(0)"));
  auto start = rig.task();
  start.max_memory = mib(80);
  const auto ended = rig.run(start);
  CHECK(ended.ending == protocol::Ending::over_max_memory);
  CHECK(contains(ended.reason, "past its max_memory of 80M"));
}

TEST_CASE("the job's cgroup counts what no process holds, but not its cache") {
  const FakeKernel kernel(GENERATE(true, false));
  kernel.set_use(gib(1), mib(3000));
  Rig rig(kernel.capacity());
  rig.step("echo > $item; sleep 600");
  const auto older = rig.task(0, "older"), younger = rig.task(0, "younger");
  rig.start(older);
  rig.await_line("older");
  CHECK(rig.await<report::Usage>().used == gib(1));
  rig.start(younger);
  rig.await_line("younger");
  steady_peak(rig);
  CHECK(rig.all<report::Ended>().empty());

  kernel.set_use(guard::kill_threshold(gib(4)) + kib(4), {});
  const auto ended = rig.end_of(younger);
  CHECK(ended.ending == protocol::Ending::crowded_out);
  CHECK(contains(ended.reason, "belonged to no task"));
}

TEST_CASE("other programs on a laptop count only once it runs short") {
  const FakeKernel kernel;
  std::filesystem::remove_all(kernel.root / "cg");
  kernel.set_available(gib(20));
  Rig rig(kernel.capacity(std::nullopt));
  rig.prepare();
  CHECK(rig.await<report::Usage>().excess == Bytes{});
  kernel.set_available(gib(1));
  rig.until([&] { return rig.all<report::Usage>().back().excess > gib(60); });
}

TEST_CASE("files that tasks leave in /dev/shm count where there is no cgroup to ask") {
  const FakeKernel kernel;
  std::filesystem::remove_all(kernel.root / "cg");
  std::filesystem::create_directories(kernel.root / "dev/shm");
  Rig rig(kernel.capacity(std::nullopt));
  rig.step(fmt::format("head -c 80M /dev/zero > {0}; sync {0}", kernel.root / "dev/shm/file"));
  rig.prepare();
  const Bytes before = rig.await<report::Usage>().used;
  rig.run();
  rig.until([&] { return rig.all<report::Usage>().back().used > before + mib(78); });
  CHECK(rig.all<report::Usage>().back().used < before * 2 + mib(100));
}

TEST_CASE("SIGKILL is a memory stop only if the kernel counted an OOM kill meanwhile") {
  const FakeKernel kernel(GENERATE(true, false));
  Rig rig(kernel.capacity());
  rig.step("echo > $item; until [ -e go ]; do sleep 0.01; done; [ $item != bug ] || exit 1; kill -9 $$");
  rig.folder.write("go", "");
  CHECK(rig.run(rig.task(0, "outside")).ending == protocol::Ending::failed);

  std::filesystem::remove(rig.folder / "go");
  const auto victim = rig.task(0, "victim"), bug = rig.task(0, "bug");
  for (const auto& start : {victim, bug}) {
    rig.start(start);
    rig.await_line(start.item);
  }
  kernel.set_oom_kills(6);
  rig.folder.write("go", "");
  CHECK(rig.end_of(victim).ending == protocol::Ending::memory_stop);
  CHECK(contains(rig.end_of(victim).reason, "killed by the kernel"));
  CHECK(rig.end_of(bug).ending == protocol::Ending::failed);
}

TEST_CASE("a failed allocation is known by the end of the log") {
  const auto ending = [](const std::string& log) {
    const auto complaint = node::find_memory_complaint(log);
    return complaint ? complaint->ending : protocol::Ending::failed;
  };
  for (const char* log :
       {"Traceback:\n  File x\nMemoryError\n",
        "numpy.core._exceptions._ArrayMemoryError: Unable to allocate 7.28 TiB\n",
        "terminate called after throwing\n  what():  std::bad_alloc\nbash: line 1: 7 Aborted\n",
        "Error: cannot allocate vector of size 7.5 Gb\nExecution halted\n",
        "java.lang.OutOfMemoryError: Java heap space\n\tat a\n\tat b\n\tat c\n\tat d\n"}) {
    CAPTURE(log);
    CHECK(ending(log) == protocol::Ending::allocation_failed);
  }
  for (const char* log :
       {"torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB\n",
        "RuntimeError: CUDA error: out of memory\nadvice\nmore advice\nand more\n\n",
        "cupy.cuda.memory.OutOfMemoryError: Out of memory allocating 107,374,182,400 bytes\n",
        "CUDARuntimeError: cudaErrorMemoryAllocation: out of memory\n"}) {
    CAPTURE(log);
    CHECK(ending(log) == protocol::Ending::gpu_memory_failed);
  }
  CHECK(ending("MemoryError, so going on in pieces\npiece 1\npiece 2\nKeyError: 'age'\n") ==
        protocol::Ending::failed);
  CHECK(ending("") == protocol::Ending::failed);

  Rig rig;
  python_step(rig, "bytearray(1 << 60)").finally = "seq 10";
  rig.step("echo MemoryError");
  CHECK(rig.run().ending == protocol::Ending::allocation_failed);
  CHECK(rig.await<report::Ended>().reason == "exit status 1: MemoryError");
  CHECK(rig.run(rig.task(1)).ending == protocol::Ending::done);
}

TEST_CASE("a task's peak device memory is that of its own processes") {
  const TempDir driver;
  const ScopedVariable variable("STAND_IN_NVML", driver.path());
  driver.write("devices", "GPU-aaaa 16000\n");
  Rig rig(detect_capacity({.ranks = {{.cpus = own_rank_view({}).cpus}}, .nvml = stand_in_nvml()}));
  rig.step(R"(sleep 600 & printf '1 9000\n%s 300\n%s 400\n' $$ $! > $STAND_IN_NVML/processes
              echo > listed; until [ -e go ]; do sleep 0.01; done)");
  auto start = rig.task();
  start.reservation.devices = {0};
  rig.start(start);
  rig.await_line("listed");
  steady_peak(rig);
  rig.folder.write("go", "");
  CHECK(rig.end_of(start).gpu_peak == mib(700));
}
