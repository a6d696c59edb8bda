#include "scheduler/components_fixture.h"

namespace packrun::scheduler {
namespace {

TEST_CASE("a silent or full node opens again, but a signalled or drained one never does") {
  ComponentsFixture s("[steps.a]", {{1, gib(8)}});
  const NodeId node{0};
  const auto is_open = [&] { return s.pool.most_free().cpus > 0; };
  s.nodes.set_silent(node, true);
  s.nodes.set_full(node, true);
  s.nodes.set_silent(node, false);
  CHECK_FALSE(is_open());
  s.nodes.set_full(node, false);
  REQUIRE(is_open());

  GENERATE(true, false) ? s.nodes.on_signalled(node) : s.nodes.drain(node, "broken");
  s.nodes.set_full(node, false);
  CHECK_FALSE(is_open());
}

}  // namespace
}  // namespace packrun::scheduler
