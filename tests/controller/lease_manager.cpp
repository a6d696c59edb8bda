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
