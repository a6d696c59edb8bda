#include "node/hardware/cpu_allocator.h"

#include "node/node_fixture.h"
#include "support/catch.h"

using namespace packrun;
using namespace packrun::node;

#ifndef PACKRUN_WITHOUT_HWLOC
TEST_CASE("slots get CPUs of their own, near their GPU, within a NUMA node and on whole cores") {
  const auto cpu_locations = node::locate_cpus(cpu_range(0, 16), "pack:2 numa:1 core:4 pu:2");
  REQUIRE(cpu_locations.size() == 16);
  node::CpuAllocator allocator(cpu_locations, {cpu_range(8, 8)});

  SECTION("a GPU task is beside its GPU, and others keep away") {
    CHECK(allocator.take(2, {}) == std::vector{0, 1});
    CHECK(allocator.take(2, {0}) == std::vector{8, 9});
    CHECK(allocator.take(2, {}) == std::vector{2, 3});
  }
  SECTION("small tasks do not share a core while others are idle") {
    CHECK(allocator.take(1, {}) == std::vector{0});
    CHECK(allocator.take(1, {}) == std::vector{2});
    CHECK(allocator.take(2, {}) == std::vector{4, 5});
  }
  SECTION("a task moves to the node where it fits, and is split only if it fits none") {
    const auto first = allocator.take(6, {});
    CHECK(allocator.take(4, {}) == cpu_range(8, 4));
    CHECK(allocator.take(6, {}) == std::vector{6, 7, 12, 13, 14, 15});
    CHECK(allocator.take(1, {}).empty());
    allocator.release(first);
    CHECK(allocator.take(6, {0}) == first);
  }
}
#endif
