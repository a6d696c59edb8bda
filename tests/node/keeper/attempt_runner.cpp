#include "node/node_fixture.h"
#include "support/catch.h"

using namespace packrun;
using namespace packrun::node;
using namespace std::chrono_literals;

TEST_CASE("finally runs after every attempt, and its failure fails a good one") {
  NodeFixture fixture;
  fixture.step("[ $item != slow ] || sleep 600; [ $item != bad ]").finally =
      "echo $item $PACKRUN_EXIT_CODE >> finals; [ $item != untidy ]";
  CHECK(fixture.run(fixture.task(0, "good")).ending == protocol::Ending::done);
  CHECK(fixture.run(fixture.task(0, "bad")).reason == "exit status 1");
  CHECK(fixture.run(fixture.task(0, "untidy")).reason == "`finally` failed: exit status 1");
  const auto slow = fixture.task(0, "slow");
  fixture.start(slow);
  fixture.until([&] { return fixture.all<report::Began>().size() == 4; });
  fixture.node.handle(order::Stop{slow.slot, 0s});
  CHECK(fixture.end_of(slow).ending == protocol::Ending::interrupted);
  CHECK(fixture.read("finals").starts_with("good 0\nbad 1\nuntidy 0\nslow 1"));
}

TEST_CASE("an unset name is an error, never an empty piece of a path") {
  NodeFixture fixture;
  SECTION("in [env]") {
    fixture.plan.env = {{"DATA", "$NO_SUCH_NAME/data"}};
    CHECK(contains(fixture.prepare().error, "DATA in [env] uses $NO_SUCH_NAME"));
  }
  SECTION("in a step") {
    fixture.step("touch ran").outputs = {"out/$NO_SUCH_NAME"};
    CHECK(contains(fixture.run().reason, "`outputs` uses $NO_SUCH_NAME, which is not set"));
    CHECK_FALSE(fixture.exists("ran"));
  }
}

TEST_CASE("paths start at the workflow's folder, even with workdir") {
  NodeFixture fixture;
  protocol::StepCommand& step =
      fixture.step("pwd; [ $item = lazy ] || cat ../../in.txt > ../../out/deep/$item");
  step.workdir = "work/$item";
  step.inputs = {"in.txt"};
  step.outputs = {"out/deep/$item"};
  step.log = "my-logs/$item.txt";
  fixture.folder.write("in.txt", "12345");

  const auto ended = fixture.run();
  CHECK(ended.ending == protocol::Ending::done);
  const auto inputs = fixture.all<report::Began>().front().sources.inputs;
  CHECK(inputs.at(0).path == fixture.folder / "in.txt");
  CHECK(inputs.at(0).fingerprint.size == Bytes{5});
  CHECK(ended.outputs.at(0).path == fixture.folder / "out/deep/x");
  CHECK(ended.log.kind == protocol::LogLocation::Kind::file);
  CHECK(fixture.read(ended.log.path) == fixture.folder / "work/x\n");
  CHECK(fixture.run(fixture.task(0, "lazy")).reason == "its output out/deep/lazy is missing");
}
