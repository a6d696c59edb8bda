#pragma once

#include <fmt/core.h>

#include "node/node_fixture.h"

// Helpers for testing the memory guard on real processes. What the kernel says of cgroups and of the machine
// comes from a made-up tree.
namespace packrun::node {

using namespace std::chrono_literals;

/// A step that runs Python lines. Sizes are in MiB.
inline protocol::StepCommand& python_step(NodeFixture& fixture, const std::string& lines) {
  const std::string name = fmt::format("step{}.py", fixture.plan.steps.size());
  fixture.folder.write(name, R"(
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
  return fixture.step("python3 -S " + name);
}

inline order::Start with_budget(order::Start start, Bytes budget) {
  start.reservation.memory = budget;
  return start;
}

/// An allowance for this process and its keepers, which count too and are large under a sanitizer.
inline Bytes own_size() {
  NodeFixture fixture;
  fixture.prepare();
  return fixture.await<report::Usage>().used * 3;
}

/// The peak that the guard has seen, once two more heartbeats have passed.
inline Bytes steady_peak(NodeFixture& fixture) {
  const std::size_t seen = fixture.all<report::Usage>().size();
  const Instant from = monotonic_now();
  fixture.until(
      [&] { return fixture.all<report::Usage>().size() > seen + 1 && monotonic_now() > from + 1s; });
  return fixture.all<report::Usage>().back().slots.at(0).peak;
}

inline void await_peak(NodeFixture& fixture, Bytes least) {
  fixture.until([&] {
    const auto usage = fixture.all<report::Usage>();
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
  void set_use(Bytes anonymous, Bytes cache) const {
    root.write("cg/job/memory.stat",
               fmt::format("inactive_file {0}\ntotal_inactive_file {0}\ntotal_active_anon {1}\n",
                           cache.count(), anonymous.count()));
    root.write("cg/job/memory.current", std::to_string((anonymous + cache).count()));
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

}  // namespace packrun::node
