#include <csignal>

#include "run_fixture.h"

namespace packrun::controller {
namespace {

TEST_CASE("a second Ctrl-C takes away the grace, but an echo of the first does not") {
  store::MemoryFileSystem files;
  RunFixture s(files, "[steps.a]");
  s.start_first_task();
  s.hear(report::Signalled{SIGINT});
  CHECK(s.take<order::Stop>().at(0).grace == 5s);
  s.hear(report::Signalled{SIGINT});
  s.pass(1s);
  CHECK(s.take<order::Stop>().empty());
  s.hear(report::Signalled{SIGINT});
  CHECK(s.take<order::Stop>().at(0).grace == 0s);
}

TEST_CASE("a node that does not report its task stopped is given up") {
  store::MemoryFileSystem files;
  RunFixture s(files, "[steps.a]");
  s.start_first_task();
  s.hear(report::Signalled{SIGTERM});
  s.pass(14s);
  CHECK_FALSE(s.run.result());
  s.pass(2s);
  CHECK(s.run.result().value().reason == "stopped by SIGTERM");
  CHECK(s.history().attempts.at(0).ending == protocol::Ending::interrupted);
}

}  // namespace
}  // namespace packrun::controller
