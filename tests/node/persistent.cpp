#include <algorithm>

#include "rig.h"
#include "support/catch.h"

using namespace packrun;
using namespace packrun::node;
using namespace std::chrono_literals;

namespace {

/// Does with each task what its item says.
protocol::StepCommand& add_server(Rig& rig) {
  protocol::StepCommand& step = rig.step(R"sh(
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

long processes_started(const Rig& rig) {
  const std::string pids = rig.read("pids");
  return std::count(pids.begin(), pids.end(), '\n');
}

}  // namespace

TEST_CASE("one persistent process serves a slot's tasks, each with its own result and log") {
  Rig rig;
  add_server(rig).finally = "echo $item >> finals";
  const auto first = rig.task(0, "one"), refused = rig.behind(first, "refuse");
  auto third = rig.behind(first, "three");
  third.variables.emplace_back("text", "a \"b\"\n" + std::string(100000, 'x'));
  CHECK(rig.run(first).ending == protocol::Ending::done);
  rig.start(refused);
  CHECK(rig.run(third).ending == protocol::Ending::done);

  CHECK(rig.end_of(refused).ending == protocol::Ending::failed);
  CHECK(rig.end_of(refused).reason == "no such subject");
  CHECK(rig.log_of(refused) == "working on refuse\n");
  CHECK(rig.log_of(third) == "working on three\n");
  CHECK(rig.end_of(third).peak > Bytes{});
  CHECK(processes_started(rig) == 1);
  CHECK(rig.read("environment") == "no item fixed\n");
  CHECK(rig.read("finals") == "one\nrefuse\nthree\n");
  for (const char* part :
       {R"("text":"a \"b\"\u000axxx)", R"("FILE":"three.txt")", R"("PACKRUN_TASK":"a/three")"}) {
    CHECK(rig.read("request").find(part) != std::string::npos);
  }

  rig.node.handle(order::Retire{first.slot});
  CHECK(rig.await<report::Retired>().slot == first.slot);
  CHECK(rig.exists("bye"));
  CHECK_FALSE(process_runs(rig.await_line("pids")));
}

TEST_CASE("whatever a persistent process does wrong, only the task in hand fails") {
  using Fault = std::pair<std::string, std::string>;
  const Fault fault =
      GENERATE(Fault{"die", "ended without answering (exit status 9)"}, Fault{"hang", "timed out"},
               Fault{"babble", "answered `okay`, but one line is due"}, Fault{"mute", "closed descriptor 3"});
  Rig rig;
  add_server(rig);
  const auto good = rig.task(0, "good"), next = rig.behind(good, "next");
  auto bad = rig.behind(good, fault.first);
  if (fault.first == "hang") bad.timeout = 200ms;
  for (const auto& start : {good, bad, next}) rig.start(start);

  CHECK(rig.end_of(next).ending == protocol::Ending::done);
  CHECK(rig.end_of(good).ending == protocol::Ending::done);
  const auto ended = rig.end_of(bad);
  CAPTURE(fault.first, ended.reason);
  CHECK(ended.ending == (fault.first == "hang" ? protocol::Ending::timed_out : protocol::Ending::failed));
  CHECK(contains(ended.reason, fault.second));
  CHECK(processes_started(rig) == 2);
  CHECK_FALSE(process_runs(rig.await_line("pids")));
}

TEST_CASE("a persistent process may leave between two tasks") {
  Rig rig;
  add_server(rig);
  const auto last = rig.task(0, "last");
  rig.start(last);
  CHECK(rig.run(rig.behind(last, "next")).ending == protocol::Ending::done);
  CHECK(rig.end_of(last).ending == protocol::Ending::done);
  CHECK(processes_started(rig) == 2);
}

TEST_CASE("a command that never reads its input fails its task and is not started for ever") {
  Rig rig;
  rig.step("true").persistent = true;
  CHECK(rig.run().reason == "the persistent command ended without answering (exit status 0)");
}

TEST_CASE("a persistent task can be stopped, and its slot retired") {
  Rig rig;
  add_server(rig);
  const auto start = rig.task(0, "hang");
  rig.start(start);
  rig.await_line("hanging");
  rig.node.handle(order::Stop{start.slot, 2s});
  rig.node.handle(order::Retire{start.slot});
  rig.await<report::Retired>();
  CHECK(rig.end_of(start).ending == protocol::Ending::interrupted);
  rig.node.handle(order::Retire{SlotId{999}});
  rig.until([&] { return rig.all<report::Retired>().size() == 2; });
}

TEST_CASE("a persistent command's answer can tell of a full device") {
  Capacity capacity = capacity_with(gib(4));
  capacity.info.devices = {{.id = "0"}};
  Rig rig(capacity);
  add_server(rig);
  auto start = rig.task(0, "greedy");
  start.reservation.devices = {0};
  const auto ended = rig.run(start);
  CHECK(ended.ending == protocol::Ending::gpu_memory_failed);
  CHECK(ended.reason == "CUDA error: out of memory");
}
