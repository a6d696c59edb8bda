#include "run_fixture.h"

namespace packrun::controller {
namespace {

TEST_CASE("a run ends only once its last result is confirmed, and journals how it ended") {
  store::MemoryFileSystem files;
  RunFixture s(files, "[steps.a]");
  const order::Start start = s.start_first_task();
  s.hear(report::Ended{start.slot, start.attempt, protocol::Ending::failed});
  s.pass(1s);
  CHECK_FALSE(s.run.result());
  s.hear(report::Confirmed{1});
  CHECK(s.run.result().value().status == ExitStatus::failed);
  CHECK(s.history().runs.at(0).ended.value().status == ExitStatus::failed);
}

TEST_CASE("a drained run lets its task end, and leaves the rest") {
  store::MemoryFileSystem files;
  RunFixture s(files, "[steps.a]\n[steps.b]");
  const order::Start start = s.start_first_task();
  s.run.stop_starting();
  s.hear(report::Ended{start.slot, start.attempt, protocol::Ending::done});
  s.hear(report::Confirmed{1});
  CHECK(s.run.result().value().reason == "it was asked to leave");
  CHECK(s.take<order::Start>().empty());
}

TEST_CASE("a run that cannot save stops its tasks, and says so in its exit status") {
  store::MemoryFileSystem files;
  RunFixture s(files, "[steps.a]");
  s.start_first_task();
  s.disk->fail_at_operation(1, store::FailingDisk::Fault::lasting);
  s.pass(15s);
  CHECK(s.take<order::Stop>().size() == 1);
  CHECK(s.run.result().value().status == ExitStatus::cannot_save);
}

}  // namespace
}  // namespace packrun::controller
