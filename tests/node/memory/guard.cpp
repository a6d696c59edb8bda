#include "packrun/node/guard.h"

#include <algorithm>
#include <chrono>
#include <vector>

#include "support/catch.h"

using namespace packrun;
using namespace packrun::node;
using namespace std::chrono_literals;
using Victims = std::vector<guard::Victim>;

namespace {
constexpr SlotId kFirst{1}, kSecond{2}, kThird{3};
}

TEST_CASE("the guard acts inside the reserve, and the reserve leaves any node most of its memory") {
  for (Bytes limit = mib(1); limit < gib(8192); limit = limit.scaled(1.3)) {
    CAPTURE(limit.count());
    CHECK(guard::kill_threshold(limit) < limit);
    CHECK(guard::kill_threshold(limit) > limit - protocol::memory_reserve(limit));
    CHECK(protocol::memory_reserve(limit) <= (limit < gib(1) ? limit / 2 : limit / 16));
  }
  CHECK(protocol::memory_reserve(gib(2)) == mib(128));
  CHECK(protocol::memory_reserve(gib(256)) < gib(2));
}

TEST_CASE("sampling quickens as headroom shrinks and as CPUs are added") {
  CHECK(guard::sampling_interval(gib(100), 64) == 1s);
  CHECK(guard::sampling_interval(gib(1), 2) == 62500us);
  CHECK(guard::sampling_interval(gib(1), 4) == 31250us);
  CHECK(guard::sampling_interval(mib(-5), 2) == 1ms);
}

TEST_CASE("a task outgrows its budget in peace while the node has room, but counts at its use") {
  const guard::MemorySnapshot node{
      gib(2), mib(20), {{kFirst, mib(300), mib(1400), 1s}, {kSecond, mib(300), mib(10), 1s}}};
  CHECK(guard::choose_victims(node).empty());
  CHECK(guard::used(node) == mib(1430));
  CHECK(guard::excess(node) == mib(1100));
  CHECK(guard::has_room(node, kThird, mib(220)));
  CHECK_FALSE(guard::has_room(node, kThird, mib(221)));
  CHECK(guard::has_room(node, kSecond, mib(300)));
}

TEST_CASE("of the over-budget tasks the guard stops the one that loses the least work") {
  guard::MemorySnapshot node{gib(2),
                             mib(20),
                             {{kFirst, mib(300), mib(900), 9s},
                              {kSecond, mib(300), mib(800), 5s},
                              {kThird, mib(300), mib(290), 1s}}};
  CHECK(guard::choose_victims(node) == Victims{{kSecond, protocol::Ending::memory_stop, false}});

  node.slots[1].dying = true;
  CHECK(guard::choose_victims(node).empty());
  CHECK_FALSE(guard::has_room(node, SlotId{4}, mib(300)));
}

TEST_CASE("with every task within budget the youngest is crowded out, unless that would not help") {
  guard::MemorySnapshot node{gib(2),
                             mib(900),
                             {{kFirst, mib(600), mib(590), 9s},
                              {kSecond, mib(600), mib(500), 5s},
                              {kThird, mib(600), mib(100), 1s}}};
  CHECK(guard::excess(node) == mib(900 - 128));
  CHECK(guard::choose_victims(node) == Victims{{kSecond, protocol::Ending::crowded_out, false}});
  node.unowned = mib(850);
  CHECK(guard::choose_victims(node) == Victims{{kThird, protocol::Ending::crowded_out, false}});
}

TEST_CASE("a task that fills the node alone is a memory stop, and an empty node always has room") {
  guard::MemorySnapshot node{gib(2), mib(100), {{kFirst, mib(1920), mib(1900), 1s}}};
  CHECK(guard::choose_victims(node) == Victims{{kFirst, protocol::Ending::memory_stop, true}});
  node.slots.clear();
  CHECK(guard::has_room(node, kFirst, mib(1920)));
}

TEST_CASE("a task is not blamed for memory that belongs to no task") {
  const guard::MemorySnapshot node{gib(2), mib(500), {{kFirst, mib(1920), mib(1500), 1s}}};
  CHECK(guard::choose_victims(node) == Victims{{kFirst, protocol::Ending::crowded_out, false, true}});
}

struct LookTotals {
  Duration cost{}, longest_gap{};
};

/// A minute of a task with no files, whose keeper is asked to look whenever it may.
LookTotals look_for_a_minute(Duration cost_of_one, bool shmem_changes) {
  guard::FileLooks looks{.shmem_has_changed = shmem_changes};
  Duration longest_gap{};
  for (; looks.age < 1min; looks.age += 20ms, looks.since_last += 20ms) {
    longest_gap = std::max(longest_gap, looks.since_last);
    if (!guard::may_look_again(looks)) continue;
    looks.cost += cost_of_one;
    looks.since_last = {};
  }
  return {looks.cost, longest_gap};
}

TEST_CASE("while shared memory changes, a task's files are looked at twice a second, at a bounded cost") {
  CHECK(look_for_a_minute(1ms, true).cost < 1s);
  CHECK(look_for_a_minute(50ms, true).longest_gap == 500ms);
  CHECK(look_for_a_minute(300ms, true).cost < 13s);
  CHECK(look_for_a_minute(50ms, false).cost < 1s);
}

TEST_CASE("a widened margin stops tasks sooner, but leaves a lone task its budget") {
  guard::MemorySnapshot node{
      gib(2), mib(20), {{kFirst, gib(1), mib(1000), 9s}, {kSecond, mib(800), mib(900), 1s}}};
  CHECK(guard::choose_victims(node).empty());
  node.extra_margin = guard::widened_margin(node.limit, {});
  CHECK(guard::choose_victims(node) == Victims{{kSecond, protocol::Ending::memory_stop}});
  CHECK(guard::excess(node) == mib(100 + 128));

  node.slots = {{kFirst, gib(1), mib(1900), 1s}};
  CHECK(guard::choose_victims(node) == Victims{{kFirst, protocol::Ending::memory_stop, false}});
  node.slots[0].budget = mib(1920);
  CHECK(guard::choose_victims(node).empty());
  CHECK(guard::widened_margin(gib(2), mib(400)) == mib(512));
}
