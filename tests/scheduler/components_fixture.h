#pragma once

#include <string>
#include <vector>

#include "packrun/simulate/sim_node.h"
#include "scheduler/components.h"
#include "support/catch.h"
#include "support/workflow_text.h"

namespace packrun::scheduler {

using namespace std::chrono_literals;

inline std::string range_of(int count) { return "[items.i]\nrange = '1-" + std::to_string(count) + "'\n"; }
constexpr TaskId task(std::uint32_t step, std::uint32_t index = 0) { return {StepId{step}, index}; }

struct LoadedWorkflow {
  workflow::Workflow loaded;
};

/// A scheduler's components with their nodes ready and their ready tasks queued, for a test to call one by
/// one.
struct ComponentsFixture : LoadedWorkflow, Components {
  ComponentsFixture(const std::string& text, const std::vector<Resources>& sizes, graph::JobScope scope = {})
      : LoadedWorkflow{workflow_from(text)},
        Components(introduced(loaded), UsageEstimator(loaded.steps.size()),
                   settings_for(sizes, std::move(scope))) {
    intake.add(graph.catalog().ranges());
    for (std::size_t node = 0; node < sizes.size(); ++node) nodes.on_ready(id_at<NodeId>(node), {});
    queue_ready_tasks();
  }

  static graph::TaskGraph introduced(const workflow::Workflow& workflow) {
    graph::TaskGraph graph(workflow);
    graph.introduce_all();
    return graph;
  }

  static SchedulerSettings settings_for(const std::vector<Resources>& sizes, graph::JobScope scope = {}) {
    SchedulerSettings settings{.scope = std::move(scope)};
    for (const Resources& size : sizes) settings.nodes.push_back(simulate::node_of("node", size, gib(16)));
    return settings;
  }

  void queue_ready_tasks() {
    for (const TaskId ready : std::exchange(graph.changes().ready, {})) intake.on_ready(ready);
  }

  ReadyQueue& queue_of(std::uint32_t step) {
    const auto found = std::ranges::find(queues.active(), StepId{step}, &ReadyQueue::step);
    REQUIRE(found != queues.active().end());
    return **found;
  }

  /// Dispatches, and returns the Start orders since the last call.
  std::vector<order::Start> dispatch(Duration at = {}) {
    dispatcher.dispatch(StartMode::allowed, Instant{at});
    std::vector<order::Start> starts;
    for (auto& [node, order] : std::exchange(actions.orders, {})) {
      if (auto* start = std::get_if<order::Start>(&order)) starts.push_back(std::move(*start));
    }
    return starts;
  }

  /// Takes an attempt out of its slot, as its node's Ended does.
  Attempt end(const order::Start& start, protocol::Ending ending = protocol::Ending::done, Duration at = {}) {
    Attempt attempt = slots.take_ended({start.slot, start.attempt, ending}).value();
    slots.after_removal(start.slot, Instant{at});
    return attempt;
  }

  void learn_duration(std::uint32_t step, Duration length) {
    estimator.observe(StepId{step}, {.ending = protocol::Ending::done, .peak = mib(1), .elapsed = length});
  }
};

}  // namespace packrun::scheduler
