#include "node/node_fixture.h"
#include "support/catch.h"

using namespace packrun;
using namespace packrun::node;

TEST_CASE("a process that writes an output, or feeds one that does, is waited for") {
  const std::string run =
      GENERATE("echo a > >({ cat; sleep 1; echo b; } > out)", "{ echo a; sleep 1; echo b; } | cat > out &",
               "mkfifo p; cat p > out & { echo a; sleep 1; echo b; } > p &",
               "{ echo a; sleep 1; } > out && echo b >> out &");
  CAPTURE(run);
  NodeFixture fixture;
  fixture.step(run).outputs = {"out"};
  const auto ended = fixture.run();
  CHECK(ended.ending == protocol::Ending::done);
  CHECK(ended.note.empty());
  CHECK(fixture.read("out") == "a\nb\n");
}

TEST_CASE("a daemon that holds only the log, or reads an output, is killed and named") {
  NodeFixture fixture;
  fixture.step("echo a > out; sleep 600 < out &").outputs = {"out"};
  const auto start = fixture.task();
  const auto ended = fixture.run(start);
  CHECK(ended.ending == protocol::Ending::done);
  CHECK(ended.note == "killed 1 process (sleep) that the command left running");
  CHECK(fixture.log_of(start) == "packrun: " + ended.note + "\n");
}

TEST_CASE("an output that is cut off fails its task") {
  NodeFixture fixture;
  fixture.plan.writer_patience = 500ms;
  SECTION("by a writer that makes no progress") {
    fixture.step("mkdir out; sleep 600 > out/file &").outputs = {"out"};
    const auto ended = fixture.run();
    CHECK(ended.ending == protocol::Ending::failed);
    CHECK(ended.reason.starts_with("its output out/file was cut off: 1 process (sleep) still had it open"));
  }
  SECTION("by the timeout, however much the writer does") {
    fixture.step("while sleep 0.05; do echo x; done > out &").outputs = {"out"};
    auto start = fixture.task();
    start.timeout = 2s;
    CHECK(fixture.run(start).ending == protocol::Ending::timed_out);
  }
  SECTION("by the death of its writer") {
    fixture.plan.writer_patience = 60s;
    fixture.step(GENERATE("{ sleep 2; exit 3; } > out &", "{ sleep 2; kill -KILL $BASHPID; } | cat > out &"))
        .outputs = {"out"};
    CHECK(fixture.run().reason.starts_with("its output out was cut off: a process that wrote it failed"));
  }
}

TEST_CASE("a persistent process's writer is waited for, and the process itself is not") {
  NodeFixture fixture;
  protocol::StepCommand& step = fixture.step(
      "exec 5> held; while read -r task; do { echo a; sleep 1; echo b; } > out & sleep 0.1; echo ok >&3; "
      "done");
  step.persistent = true;
  step.outputs = {"out", "held"};
  CHECK(fixture.run().ending == protocol::Ending::done);
  CHECK(fixture.read("out") == "a\nb\n");
}
