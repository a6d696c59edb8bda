#include "packrun/simulate/sim_node.h"

#include <fmt/core.h>

#include <chrono>
#include <csignal>

#include "packrun/base/overloaded.h"
#include "packrun/base/text.h"
#include "support/catch.h"

namespace packrun::simulate {
namespace {

using namespace std::chrono_literals;

/// A node of 4G, and what it has said apart from its usage.
class Watched final : SimNode::Host {
 public:
  explicit Watched(Duration lease = {}) : node({}, node_of("node", {4, gib(4)}), timeline_, *this) {
    node.handle(order::Prepare{.steps = {{}}, .lease = lease});
  }

  /// Tasks are numbered as they are started.
  void start(std::uint32_t slot, Bytes budget, const TaskProfile& conduct) {
    const TaskId task{{}, static_cast<std::uint32_t>(conducts_.size())};
    conducts_.push_back(conduct);
    node.handle(order::Start{.slot = SlotId{slot}, .reservation = {.memory = budget}, .attempt = {task, 1}});
  }

  std::string wait(Duration time) {
    timeline_.advance_to(timeline_.now() + time);
    return join(std::exchange(said_, {}), ", ");
  }

 private:
  EventQueue timeline_;

 public:
  SimNode node;
  report::Ended last_ended;

 private:
  TaskProfile begin(NodeId /*node*/, const order::Start& start) override {
    return conducts_[start.attempt.task.index];
  }

  void report(NodeId /*node*/, protocol::Report&& report) override {
    const auto say = [&](const char* verb, std::uint64_t number) {
      said_.push_back(fmt::format("{} {}", verb, number));
    };
    std::visit(Overloaded{[&](const report::Began& began) { say("began", began.attempt.task.index); },
                          [&](const report::Ended& ended) {
                            say("ended", ended.attempt.task.index);
                            last_ended = ended;
                          },
                          [&](const report::Returned& back) { say("returned", back.attempt.task.index); },
                          [&](const report::Confirmed& confirmed) { say("confirmed", confirmed.count); },
                          [](const auto&) {}},
               report);
  }

  std::vector<TaskProfile> conducts_;
  std::vector<std::string> said_;
};

TEST_CASE("a stand-in slot runs its queue in order, and confirms each ending a moment later") {
  Watched one;
  for (int task = 0; task < 3; ++task) one.start(0, gib(1), {.length = 1s});
  CHECK(one.wait(1249ms) == "began 0, ended 0, began 1");
  CHECK(one.wait(1ms) == "confirmed 1");
  one.node.handle(order::Revoke{});
  CHECK(one.wait(1h) == "returned 2, ended 1, confirmed 2");
}

TEST_CASE("the guard of a stand-in node stops the task that is over budget, as the node reaches its level") {
  Watched one;
  one.start(0, gib(2), {.length = 100s, .peak = gib(2)});
  one.start(1, gib(1), {.length = 100s, .peak = gib(4), .rise = 40s});
  CHECK(one.wait(30s) == "began 0, began 1, ended 1, confirmed 1");
  CHECK(one.last_ended.ending == protocol::Ending::memory_stop);
  CHECK((gib(2) + one.last_ended.peak) / node::guard::kill_threshold(gib(4)) == Approx(1).margin(0.01));
}

TEST_CASE("a stand-in node returns a task for which others' growth has left no room") {
  Watched one;
  one.start(0, gib(1), {.length = 100s, .peak = gib(3)});
  one.start(1, gib(1), {.length = 100s});
  CHECK(one.wait(1s) == "began 0, returned 1");
}

TEST_CASE("a stand-in node confirms nothing after a signal") {
  Watched one;
  one.start(0, gib(1), {.length = 100s});
  one.node.signal_tasks();
  CHECK(one.wait(200ms) == "began 0, ended 0");
  CHECK(one.last_ended.ending == protocol::Ending::done);
  one.node.signal_rank(SIGTERM);
  CHECK(one.wait(1h).empty());
}

TEST_CASE("a stand-in node pauses its tasks while its lease has lapsed") {
  Watched one(10s);
  one.start(0, gib(1), {.length = 100s});
  CHECK(one.wait(9s) == "began 0");
  one.node.handle(order::Renew{});
  CHECK(one.wait(9s).empty());
  CHECK(one.wait(1h).empty());
  for (int renewals = 0; renewals < 9; ++renewals) {
    one.node.handle(order::Renew{});
    CHECK(one.wait(8999ms).empty());
  }
  CHECK(one.wait(9ms) == "ended 0");
  CHECK(one.last_ended.elapsed == 100s);
}

}  // namespace
}  // namespace packrun::simulate
