#include "packrun/scheduler/usage_estimator.h"

#include <chrono>

#include "support/catch.h"

namespace packrun::scheduler {
namespace {

using namespace std::chrono_literals;

constexpr StepId kStep{0};

Observation finished(Bytes peak, Bytes input = {}, Duration elapsed = 60s) {
  return {.ending = protocol::Ending::done, .input = input, .peak = peak, .elapsed = elapsed};
}

Bytes learned(const UsageEstimator& estimator, Bytes input = {}) {
  return estimator.budget(kStep, {}, input).memory;
}

bool is_near(Bytes budget, Bytes peak) { return budget >= peak && budget <= peak.scaled(1.25); }

TEST_CASE("with nothing known a task gets its hint, or else its CPUs' share of the node") {
  const UsageEstimator estimator(1);
  CHECK(estimator.budget(kStep, {}, {}).cpu_share);
  const Budget hinted = estimator.budget(kStep, {.memory_hint = gib(3)}, {});
  CHECK(hinted.memory == gib(3));
  CHECK_FALSE(hinted.cpu_share);
  CHECK_FALSE(estimator.duration(kStep, {}));
}

TEST_CASE("three peaks replace a hint that was thirty times too high, in their own step only") {
  UsageEstimator estimator(2);
  for (const int peak : {980, 1000, 990}) estimator.observe(kStep, finished(mib(peak)));
  CHECK(is_near(estimator.budget(kStep, {.memory_hint = gib(30)}, {}).memory, mib(1000)));
  CHECK_FALSE(estimator.budget(kStep, {}, {}).cpu_share);
  CHECK(estimator.budget(StepId{1}, {.memory_hint = gib(30)}, {}).memory == gib(30));
}

TEST_CASE("what a running task already holds raises the next one's budget") {
  UsageEstimator estimator(1);
  const auto before = estimator.version(kStep);
  estimator.observe(kStep, {.peak = gib(5), .elapsed = 10s});
  CHECK(estimator.version(kStep) != before);
  CHECK(estimator.budget(kStep, {.memory_hint = gib(1)}, {}).memory >= gib(5));

  // Small tasks finish first, and must not talk it down.
  for (int task = 0; task < 3; ++task) estimator.observe(kStep, finished(mib(100)));
  CHECK(learned(estimator) >= gib(5));
}

TEST_CASE("budgets and durations follow the size of the inputs where that predicts them") {
  UsageEstimator estimator(1);
  for (const int size : {1, 2, 3}) estimator.observe(kStep, finished(gib(2 * size), gib(size), 100s * size));
  CHECK(is_near(learned(estimator, gib(10)), gib(20)));
  CHECK(is_near(learned(estimator, gib(1)), gib(2)));
  CHECK(to_seconds(estimator.duration(kStep, gib(10)).value_or(0s)) == Approx(1000).epsilon(0.01));
}

TEST_CASE("inputs that predict nothing are ignored") {
  UsageEstimator estimator(1);
  for (int task = 0; task < 40; ++task)
    estimator.observe(kStep, finished(mib(1000 + task * 37 % 11), mib(task)));
  CHECK(learned(estimator, gib(100)) == learned(estimator, mib(1)));
  CHECK(is_near(learned(estimator), mib(1005)));
}

TEST_CASE("a few large tasks do not set the budget of all") {
  UsageEstimator estimator(1);
  for (int task = 0; task < 100; ++task) estimator.observe(kStep, finished(gib(task % 25 == 7 ? 160 : 50)));
  CHECK(is_near(learned(estimator), gib(50)));
}

TEST_CASE("where peaks vary the budget falls below their mean, until stops cost too much") {
  UsageEstimator estimator(1);
  const auto finish_many = [&] {
    for (int task = 0; task < 100; ++task) estimator.observe(kStep, finished(gib(4 + task % 5)));
  };
  finish_many();
  CHECK(learned(estimator) > gib(4));
  CHECK(learned(estimator) < gib(5));

  estimator.observe(kStep, {.ending = protocol::Ending::memory_stop, .peak = gib(8), .elapsed = 30min});
  finish_many();
  CHECK(is_near(learned(estimator), gib(6)));
}

TEST_CASE("small tasks get room for the highest of their peaks") {
  UsageEstimator estimator(1);
  for (int task = 0; task < 100; ++task) estimator.observe(kStep, finished(mib(task % 10 == 3 ? 170 : 70)));
  CHECK(is_near(learned(estimator), mib(170)));
}

TEST_CASE("failures teach nothing") {
  UsageEstimator estimator(1);
  const auto before = estimator.version(kStep);
  for (const protocol::Ending ending :
       {protocol::Ending::failed, protocol::Ending::timed_out, protocol::Ending::lost}) {
    estimator.observe(kStep, {.ending = ending, .peak = mib(1), .elapsed = 1s});
  }
  CHECK(estimator.version(kStep) == before);
  CHECK_FALSE(estimator.mean_duration(kStep));
}

TEST_CASE("a declared budget stands until it keeps being exceeded") {
  UsageEstimator estimator(1);
  const auto see = [&](Bytes peak) {
    estimator.observe(kStep, {.ending = protocol::Ending::done, .peak = peak, .declared = gib(1)});
    return estimator.budget(kStep, {.memory = gib(1)}, {}).memory;
  };
  CHECK(see(mib(10)) == gib(1));
  CHECK(see(gib(3)) == gib(1));
  CHECK(see(gib(3)) == gib(1));
  CHECK_FALSE(estimator.outgrew_declared(kStep));
  CHECK(is_near(see(gib(3)), gib(3)));
  CHECK(estimator.outgrew_declared(kStep));
}

TEST_CASE("a raised budget is always more, and reaches any node's size in a few stops") {
  UsageEstimator estimator(1);
  for (int task = 0; task < 10; ++task) estimator.observe(kStep, finished(mib(300)));
  int stops = 0;
  for (Bytes budget{1}; budget < gib(1024); ++stops) {
    const Bytes next =
        estimator.raised(kStep, {.ending = protocol::Ending::memory_stop, .budget = budget, .peak = budget});
    REQUIRE(next > budget);
    budget = next;
  }
  CHECK(stops <= 30);
  CHECK(estimator.raised(kStep, {.budget = mib(100), .peak = gib(2)}) > gib(2));
}

TEST_CASE("a steady step stops changing its answers, and a changed one is followed") {
  UsageEstimator estimator(1);
  for (int task = 0; task < 200; ++task) estimator.observe(kStep, finished(mib(500 + task % 7)));
  const auto settled = estimator.version(kStep);
  for (int task = 0; task < 2000; ++task) estimator.observe(kStep, finished(mib(500 + task % 7)));
  CHECK(estimator.version(kStep) == settled);

  for (int task = 0; task < 300; ++task) estimator.observe(kStep, finished(gib(2), {}, 600s));
  CHECK(is_near(learned(estimator), gib(2)));
  CHECK(to_seconds(estimator.mean_duration(kStep).value_or(0s)) == Approx(600).epsilon(0.2));
}

}  // namespace
}  // namespace packrun::scheduler
