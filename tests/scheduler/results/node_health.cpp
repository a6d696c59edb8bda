#include "scheduler/results/node_health.h"

#include "scheduler/components_fixture.h"

namespace packrun::scheduler {
namespace {

TEST_CASE("a node is faulty if the task that probes it succeeds elsewhere, and sound if it fails there too") {
  NodeHealth health(2);
  for (std::uint32_t i = 0; i < 3; ++i) {
    CHECK_FALSE(health.needs_probe(NodeId{0}));
    health.failed(NodeId{0}, task(0, i), true);
  }
  REQUIRE(health.needs_probe(NodeId{0}));
  health.begin_probe(NodeId{0}, task(0, 2));

  const bool succeeds = GENERATE(true, false);
  const NodeHealth::Decision decision = succeeds ? health.succeeded(NodeId{1}, task(0, 2)).at(0)
                                                 : health.failed(NodeId{1}, task(0, 2), true).value();
  CHECK(decision.node == NodeId{0});
  CHECK(decision.faulty == succeeds);
  CHECK(decision.in_doubt == std::vector{task(0, 0), task(0, 1)});
  CHECK_FALSE(health.is_probed(NodeId{0}));
}

TEST_CASE("a probed node is sound once a task that failed on it succeeds on it") {
  NodeHealth health(2);
  for (std::uint32_t i = 0; i < 3; ++i) health.failed(NodeId{0}, task(0, i), false);
  health.begin_probe(NodeId{0}, task(0, 2));
  CHECK(health.succeeded(NodeId{0}, task(1, 0)).empty());
  CHECK_FALSE(health.succeeded(NodeId{0}, task(0, 0)).at(0).faulty);
  CHECK(health.succeeded(NodeId{1}, task(0, 2)).empty());
}

}  // namespace
}  // namespace packrun::scheduler
