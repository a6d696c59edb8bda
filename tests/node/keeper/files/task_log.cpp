#include <filesystem>

#include "node/node_fixture.h"
#include "packrun/base/files.h"
#include "support/catch.h"

using namespace packrun;
using namespace packrun::node;

namespace {

std::string read_packed_log(const NodeFixture& fixture, const protocol::LogLocation& location) {
  return fixture.read("state/" + location.path).substr(location.offset, location.length);
}

}  // namespace

TEST_CASE("a log exists only if its task printed, and an earlier attempt's is kept beside it") {
  NodeFixture fixture;
  fixture.step("[ $item = silent ] || { echo out $PACKRUN_ATTEMPT; echo err >&2; }");
  CHECK(fixture.run(fixture.task(0, "silent")).log.kind == protocol::LogLocation::Kind::silent);
  CHECK_FALSE(fixture.exists("state/logs"));

  const auto first = fixture.task(), second = fixture.again(first);
  CHECK(fixture.run(first).log.kind == protocol::LogLocation::Kind::standard);
  fixture.run(second);
  auto resumed = fixture.again(second);
  resumed.variables.emplace_back("PACKRUN_RESUME", "1");
  fixture.run(resumed);
  CHECK(fixture.read("state/logs/a/x.log.1") == "out 1\nerr\n");
  CHECK(fixture.log_of(first) == "out 2\nerr\nout 3\nerr\n");
}

TEST_CASE("a log that cannot be written is reported, and the task goes on") {
  NodeFixture fixture;
  fixture.step("head -c 1000000 /dev/zero").log = "/dev/full";
  CHECK(fixture.run().ending == protocol::Ending::done);
  CHECK(fixture.await<report::Notice>().text == "cannot write the log /dev/full: No space left on device");
}

TEST_CASE("packed logs end up in one file, and can be followed before") {
  NodeFixture fixture;
  fixture.plan.packed_logs = true;
  fixture.step("seq $item");
  fixture.step("echo early; until [ -e go ]; do sleep 0.01; done; echo late");
  const auto slow = fixture.task(1);
  fixture.start(slow);
  const std::string live = "state/" + fixture.await<report::Began>().log.path;
  const std::vector<int> lengths{3, 100000, 0, 1, 30000};
  std::vector<order::Start> starts;
  for (const int length : lengths)
    fixture.start(starts.emplace_back(fixture.task(0, std::to_string(length))));
  CHECK(fixture.await_line(live) == "early");
  fixture.folder.write("go", "");
  CHECK(read_packed_log(fixture, fixture.end_of(slow).log) == "early\nlate\n");

  for (std::size_t index = 0; index < starts.size(); ++index) {
    std::string expected;
    for (int number = 1; number <= lengths[index]; ++number) expected += std::to_string(number) + "\n";
    const bool same = read_packed_log(fixture, fixture.end_of(starts[index]).log) == expected;
    CHECK(same);
  }
  const std::filesystem::directory_iterator files(parent_folder(fixture.folder / live));
  CHECK(std::distance(files, {}) == 1);
}
