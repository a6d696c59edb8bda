#include <algorithm>

#include "node/node_fixture.h"
#include "support/catch.h"

using namespace packrun;
using namespace packrun::node;
using namespace std::chrono_literals;

namespace {

/// Adds a persistent step that does with each task what its item says.
protocol::StepCommand& add_persistent_step(NodeFixture& fixture) {
  protocol::StepCommand& step = fixture.step(R"sh(
    echo $$ >> pids; echo "${item-no item} $FIXED" > environment
    while read -r task; do
      echo "$task" > request
      [[ $task =~ \"item\":\"([a-z]*) ]]
      echo "working on ${BASH_REMATCH[1]}"
      case ${BASH_REMATCH[1]} in
        refuse) echo "fail no such subject" >&3 ;;
        greedy) echo "fail CUDA error: out of memory" >&3 ;;
        die) exit 9 ;;
        hang) echo > hanging; sleep 600 ;;
        babble) echo okay >&3 ;;
        mute) exec 3>&-; sleep 600 ;;
        last) echo ok >&3; sleep 0.1; exit ;;
        *) echo ok >&3 ;;
      esac
    done
    echo > bye)sh");
  step.persistent = true;
  step.env = {{"FIXED", "fixed"}, {"FILE", "$item.txt"}};
  return step;
}

long processes_started(const NodeFixture& fixture) {
  const std::string pids = fixture.read("pids");
  return std::count(pids.begin(), pids.end(), '\n');
}

}  // namespace

TEST_CASE("one persistent process serves a slot's tasks, each with its own result and log") {
  NodeFixture fixture;
  add_persistent_step(fixture).finally = "echo $item >> finals";
  const auto first = fixture.task(0, "one"), refused = fixture.behind(first, "refuse");
  auto third = fixture.behind(first, "three");
  third.variables.emplace_back("text", "a \"b\"\n" + std::string(100000, 'x'));
  CHECK(fixture.run(first).ending == protocol::Ending::done);
  fixture.start(refused);
  CHECK(fixture.run(third).ending == protocol::Ending::done);

  CHECK(fixture.end_of(refused).ending == protocol::Ending::failed);
  CHECK(fixture.end_of(refused).reason == "no such subject");
  CHECK(fixture.log_of(refused) == "working on refuse\n");
  CHECK(fixture.log_of(third) == "working on three\n");
  CHECK(fixture.end_of(third).peak > Bytes{});
  CHECK(processes_started(fixture) == 1);
  CHECK(fixture.read("environment") == "no item fixed\n");
  CHECK(fixture.read("finals") == "one\nrefuse\nthree\n");
  for (const char* part :
       {R"("text":"a \"b\"\u000axxx)", R"("FILE":"three.txt")", R"("PACKRUN_TASK":"a/three")"}) {
    CHECK(fixture.read("request").find(part) != std::string::npos);
  }

  fixture.node.handle(order::Retire{first.slot});
  CHECK(fixture.await<report::Retired>().slot == first.slot);
  CHECK(fixture.exists("bye"));
  CHECK_FALSE(process_runs(fixture.await_line("pids")));
}

TEST_CASE("whatever a persistent process does wrong, only its current task fails") {
  using Fault = std::pair<std::string, std::string>;
  const Fault fault =
      GENERATE(Fault{"die", "ended without answering (exit status 9)"}, Fault{"hang", "timed out"},
               Fault{"babble", "answered `okay`, but one line is due"}, Fault{"mute", "closed descriptor 3"});
  NodeFixture fixture;
  add_persistent_step(fixture);
  const auto good = fixture.task(0, "good"), next = fixture.behind(good, "next");
  auto bad = fixture.behind(good, fault.first);
  if (fault.first == "hang") bad.timeout = 200ms;
  for (const auto& start : {good, bad, next}) fixture.start(start);

  CHECK(fixture.end_of(next).ending == protocol::Ending::done);
  CHECK(fixture.end_of(good).ending == protocol::Ending::done);
  const auto ended = fixture.end_of(bad);
  CAPTURE(fault.first, ended.reason);
  CHECK(ended.ending == (fault.first == "hang" ? protocol::Ending::timed_out : protocol::Ending::failed));
  CHECK(contains(ended.reason, fault.second));
  CHECK(processes_started(fixture) == 2);
  CHECK_FALSE(process_runs(fixture.await_line("pids")));
}

TEST_CASE("a persistent process may leave between two tasks") {
  NodeFixture fixture;
  add_persistent_step(fixture);
  const auto last = fixture.task(0, "last");
  fixture.start(last);
  CHECK(fixture.run(fixture.behind(last, "next")).ending == protocol::Ending::done);
  CHECK(fixture.end_of(last).ending == protocol::Ending::done);
  CHECK(processes_started(fixture) == 2);
}

TEST_CASE("a command that never reads its input fails its task and is not started for ever") {
  NodeFixture fixture;
  fixture.step("true").persistent = true;
  CHECK(fixture.run().reason == "the persistent command ended without answering (exit status 0)");
}

TEST_CASE("a persistent task can be stopped, and its slot retired") {
  NodeFixture fixture;
  add_persistent_step(fixture);
  const auto start = fixture.task(0, "hang");
  fixture.start(start);
  fixture.await_line("hanging");
  fixture.node.handle(order::Stop{start.slot, 2s});
  fixture.node.handle(order::Retire{start.slot});
  fixture.await<report::Retired>();
  CHECK(fixture.end_of(start).ending == protocol::Ending::interrupted);
  fixture.node.handle(order::Retire{SlotId{999}});
  fixture.until([&] { return fixture.all<report::Retired>().size() == 2; });
}

TEST_CASE("a persistent command's answer can tell of a full device") {
  Capacity capacity = capacity_with(gib(4));
  capacity.info.devices = {{.id = "0"}};
  NodeFixture fixture(capacity);
  add_persistent_step(fixture);
  auto start = fixture.task(0, "greedy");
  start.reservation.devices = {0};
  const auto ended = fixture.run(start);
  CHECK(ended.ending == protocol::Ending::gpu_memory_failed);
  CHECK(ended.reason == "CUDA error: out of memory");
}
