#include "packrun/graph/task_graph.h"

#include "support/catch.h"
#include "support/workflow_text.h"

namespace packrun::graph {
namespace {

constexpr TaskId kFirst{StepId{0}, 0};
constexpr TaskId kSecond{StepId{0}, 1};
constexpr TaskId kGather{StepId{1}, 0};
constexpr const char* kFanIn = "[items.i]\nrange = '1-2'\n[steps.a]\neach = 'i'\n[steps.all]\nafter = 'a'\n";

TEST_CASE("a provisional result makes a gather ready, and undoing it takes that back") {
  const workflow::Workflow workflow = workflow_from(kFanIn);
  TaskGraph graph(workflow);
  graph.introduce_all();
  graph.finish(kFirst, {1});
  CHECK(graph.parent_state(kGather) == ParentState::missing);
  graph.start(kSecond);
  graph.succeed(kSecond, {2});
  CHECK(graph.parent_state(kGather) == ParentState::provisional);
  CHECK(graph.gathered(kGather) == std::vector{kFirst, kSecond});
  graph.undo(kSecond, {2});
  CHECK(graph.phase(kGather) == TaskPhase::waiting);
  CHECK(graph.parents_stamp(kGather) == 1);
}

TEST_CASE("an earlier result stands only if its parents end with the same stamps") {
  const workflow::Workflow workflow = workflow_from(kFanIn);
  TaskGraph graph(workflow);
  graph.introduce(kFirst);
  graph.introduce(kSecond);
  graph.introduce(kGather, PriorResult{.parents = 3, .stamp = {9}});
  const Hash second = GENERATE(2, 5);
  graph.finish(kFirst, {1});
  graph.finish(kSecond, {second});
  CHECK(graph.phase(kGather) == (second == 2 ? TaskPhase::done : TaskPhase::ready));
}

TEST_CASE("a failure blocks a gather, unless that runs when its parents have ended") {
  const bool when_ended = GENERATE(false, true);
  const workflow::Workflow workflow =
      workflow_from(std::string(kFanIn) + (when_ended ? "when = 'ended'" : ""));
  TaskGraph graph(workflow);
  graph.introduce_all();
  graph.fail(kFirst);
  graph.finish(kSecond, {2});
  CHECK(graph.phase(kGather) == (when_ended ? TaskPhase::ready : TaskPhase::blocked));
}

}  // namespace
}  // namespace packrun::graph
