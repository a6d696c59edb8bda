#include "run_fixture.h"

namespace packrun::controller {
namespace {

TEST_CASE(
    "a stalled journal stops renewals and starts, and both go on once the run is shown to be a member") {
  store::MemoryFileSystem files;
  RunFixture s(files, "[steps.a]\n[steps.b]");
  const order::Start first = s.start_first_task();
  s.blocked = {IoQueue::journal};
  s.pass(kLease / 2 + 1s);
  CHECK_FALSE(s.take<order::Renew>().empty());
  s.hear(report::Ended{first.slot, first.attempt, protocol::Ending::done});
  s.pass(kLease / 4);
  CHECK(s.take<order::Renew>().empty());
  CHECK(s.take<order::Start>().empty());
  CHECK(contains(s.logged, "Nothing could be saved"));

  s.blocked.clear();
  s.pass(2s);
  CHECK_FALSE(s.take<order::Renew>().empty());
  CHECK(s.take<order::Start>().size() == 1);
}

TEST_CASE("a run that was evicted while it stood still stops its tasks with no grace") {
  store::MemoryFileSystem files;
  RunFixture frozen(files, "[steps.a]");
  frozen.start_first_task();
  RunFixture taker(files, "[steps.a]", 2);
  taker.hear(report::Ready{});
  taker.pass(2 * kLease - 1s);
  CHECK(taker.take<order::Start>().empty());
  taker.pass(2s);
  CHECK(taker.take<order::Start>().size() == 1);

  frozen.pass(1s);
  CHECK(frozen.take<order::Stop>().at(0).grace == Duration{});
}

TEST_CASE("a suspension stops no task, moves the job's end and is not blamed on the file system") {
  store::MemoryFileSystem files;
  RunFixture s(files, "[steps.a]", 1, 10min);
  s.start_first_task();
  s.stand_still(1h);
  s.take<order::Renew>();
  s.pass(2s);
  CHECK_FALSE(s.take<order::Renew>().empty());
  CHECK(s.take<order::Stop>().empty());
  CHECK(s.time_questions == 1);
  CHECK(contains(s.logged, "The run stood still for 1h"));
  CHECK_FALSE(contains(s.logged, "could be saved"));
  CHECK(s.history().runs.at(0).heartbeat.value_or(record::Heartbeat{}).run_time < 5s);
}

TEST_CASE("a renewal before a node's first heartbeat cannot revive its lease") {
  store::MemoryFileSystem files;
  RunFixture s(files, "[steps.a]");
  s.node_answers = false;
  s.hear(report::Ready{});
  CHECK_FALSE(s.take<order::Renew>().at(0).is_fresh(Instant{} + 1h, kLease));
}

TEST_CASE("a run that cannot save renews no lease after a suspension") {
  store::MemoryFileSystem files;
  RunFixture s(files, "[steps.a]\nstop_grace = '1h'");
  s.start_first_task();
  s.disk->fail_at_operation(1, store::FailingDisk::Fault::lasting);
  s.pass(15s);
  s.take<order::Renew>();
  s.stand_still(10min);
  s.pass(2s);
  CHECK(s.take<order::Renew>().empty());
}

TEST_CASE("a job that its scheduler calls suspended is never taken over, even once the scheduler is down") {
  store::MemoryFileSystem files;
  RunFixture suspended(files, "[steps.a]");
  suspended.start_first_task();
  RunFixture other(files, "[steps.a]", 2);
  other.peers = Liveness::suspended;
  other.hear(report::Ready{});
  other.pass(kLease);
  other.peers = Liveness::unknown;
  other.pass(2 * kLease);
  CHECK(other.take<order::Start>().empty());
  const RunResult result = other.run.result().value_or(RunResult{});
  CHECK(result.status == ExitStatus::stopped_early);
  CHECK(contains(result.reason, "holds the remaining tasks, and is suspended"));
}

TEST_CASE("time in which a run could not look does not count as another's silence") {
  store::MemoryFileSystem files;
  RunFixture first(files, "[steps.a]");
  first.start_first_task();
  RunFixture other(files, "[steps.a]", 2);
  other.hear(report::Ready{});
  if (GENERATE(true, false)) {
    other.stand_still(10 * kLease);
  } else {
    other.blocked = {IoQueue::journal};
    other.pass(10 * kLease);
    other.blocked.clear();
  }
  // After an outage that both shared, the first run may need as long again to reach the server.
  other.pass(std::min<Duration>(10 * kLease, 2min) + 2 * kLease - 1s);
  CHECK(other.take<order::Start>().empty());
  other.pass(2s);
  CHECK(other.take<order::Start>().size() == 1);
}

TEST_CASE("a run that waits for another's lease leaves before its own time limit") {
  store::MemoryFileSystem files;
  RunFixture dead(files, "[steps.a]");
  dead.start_first_task();
  RunFixture other(files, "[steps.a]", 2, kLease);
  other.hear(report::Ready{});
  other.pass(kLease - 100ms);
  CHECK(other.run.result().value_or(RunResult{}).status == ExitStatus::stopped_early);
}

TEST_CASE("a run that wakes after its claims were pruned finds that it was evicted") {
  store::MemoryFileSystem files;
  RunFixture frozen(files, "[steps.a]");
  frozen.start_first_task();
  for (std::uint64_t number = 2; number < 40; ++number) {
    RunFixture other(files, "[steps.a]", number);
    other.peers = Liveness::gone;
    other.hear(report::Ready{});
    other.pass(200ms);
  }
  const std::vector<std::string> claims = frozen.disk->list("claims");
  CHECK(claims.size() < 10);
  frozen.take<order::Renew>();
  frozen.stand_still(1h);
  frozen.pass(1s);
  CHECK(frozen.take<order::Renew>().empty());
  CHECK(frozen.take<order::Stop>().at(0).grace == Duration{});
  CHECK(frozen.disk->list("claims") == claims);
}

TEST_CASE("no task starts before the journal says what is to run") {
  store::MemoryFileSystem files;
  RunFixture s(files, "[steps.a]");
  s.blocks_journal_when_open = true;
  s.hear(report::Ready{});
  s.pass(1s);
  CHECK(s.take<order::Start>().empty());
  s.blocks_journal_when_open = false;
  s.pass(100ms);
  CHECK(s.take<order::Start>().size() == 1);
}

TEST_CASE("a node that has long been silent gets no renewal") {
  store::MemoryFileSystem files;
  RunFixture s(files, "[steps.a]");
  s.start_first_task();
  s.node_answers = false;
  s.pass(kLease * 3 / 4 + 100ms);
  s.take<order::Renew>();
  s.pass(kLease);
  CHECK(s.take<order::Renew>().empty());
}

}  // namespace
}  // namespace packrun::controller
