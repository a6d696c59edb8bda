#include <fmt/core.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "packrun/base/owned.h"
#include "packrun/base/text.h"
#include "rig.h"
#include "support/catch.h"

using namespace packrun;
using namespace packrun::node;
using namespace std::chrono_literals;

namespace {

constexpr const char* kStubbornFamily = R"sh(
  (setsid bash -c 'trap "" TERM; echo $$ > hidden; exec sleep 600' &)
  sleep 600 & echo $! > child
  until [ -s hidden ]; do sleep 0.01; done
  echo $PPID > keeper
)sh";

}  // namespace

TEST_CASE("a slot runs its attempts in order, and their ends are confirmed later") {
  Rig rig;
  rig.step("echo $item >> order");
  const auto first = rig.task(0, "1"), second = rig.behind(first, "2"), third = rig.behind(first, "3");
  const Instant before = monotonic_now();
  for (const auto& start : {first, second, third}) rig.start(start);

  const auto ended = rig.end_of(third);
  CHECK(ended.ending == protocol::Ending::done);
  CHECK(ended.exit_code == 0);
  CHECK(ended.reason.empty());
  CHECK(ended.peak > Bytes{});
  CHECK(rig.read("order") == "1\n2\n3\n");
  CHECK(rig.all<report::Began>().size() == 3);
  rig.await<report::Confirmed>();
  CHECK(monotonic_now() - before >= 250ms);
  rig.until([&] { return rig.all<report::Confirmed>().back().count == 3; });
  rig.finish();
}

TEST_CASE("a failure says how the command ended") {
  Rig rig;
  for (const char* run :
       {"exit 3", "kill -SEGV $$", "no-such-program x", "false | true", "echo $unset_name"}) {
    rig.step(run);
  }
  CHECK(rig.run(rig.task(0)).reason == "exit status 3");
  const auto killed = rig.run(rig.task(1));
  CHECK(killed.reason == "killed by SIGSEGV");
  CHECK(killed.exit_code == 128 + SIGSEGV);
  const auto missing = rig.task(2);
  CHECK(rig.run(missing).reason == "exit status 127 (command not found)");
  CHECK(contains(rig.log_of(missing), "no-such-program: command not found"));
  CHECK(rig.run(rig.task(3)).ending == protocol::Ending::failed);
  CHECK(rig.run(rig.task(4)).ending == protocol::Ending::failed);
}

TEST_CASE("no process outlives its task, however it forked") {
  Rig rig;
  rig.step(kStubbornFamily);
  CHECK(rig.run().ending == protocol::Ending::done);
  CHECK_FALSE(process_runs(rig.await_line("hidden")));
  CHECK_FALSE(process_runs(rig.await_line("child")));
}

TEST_CASE("when the rank is killed its keepers kill the tasks, run finally and remove scratch") {
  const TempDir folder;
  const pid_t rank = fork();
  if (rank == 0) {
    Rig rig;
    rig.plan.folder = folder.path();
    protocol::StepCommand& step =
        rig.step(fmt::format("echo {} > rig; {} wait", rig.folder.path(), kStubbornFamily));
    step.finally = "echo $PACKRUN_SCRATCH > tidied";
    step.scratch = true;
    rig.run();
    _exit(1);
  }
  Rig waiter;
  const std::string keeper = waiter.await_line(folder / "keeper");
  kill(rank, SIGKILL);
  waitpid(rank, nullptr, 0);
  waiter.until([&] { return !process_runs(keeper); });
  CHECK_FALSE(process_runs(waiter.await_line(folder / "hidden")));
  CHECK_FALSE(process_runs(waiter.await_line(folder / "child")));
  CHECK(contains(waiter.read(folder / "tidied"), folder / "scratch/packrun-"));
  CHECK(std::filesystem::is_empty(folder / "scratch"));
  std::filesystem::remove_all(waiter.await_line(folder / "rig"));
}

TEST_CASE("a killed keeper fails only the attempt in hand, and leaves nothing behind") {
  Rig rig;
  rig.step(std::string(kStubbornFamily) + "wait").scratch = true;
  rig.step("true");
  const auto first = rig.task(), queued = rig.behind(first, "y");
  rig.start(first);
  rig.start(queued);
  kill(std::stoi(rig.await_line("keeper")), SIGKILL);

  CHECK(rig.end_of(first).ending == protocol::Ending::failed);
  CHECK_FALSE(process_runs(rig.await_line("hidden")));
  rig.await_return(queued);
  CHECK(rig.run(rig.task(1)).ending == protocol::Ending::done);
  rig.finish();
  CHECK(std::filesystem::is_empty(rig.folder / "scratch"));
}

TEST_CASE("Revoke returns what has not begun and leaves the running attempt alone") {
  Rig rig;
  rig.step("echo > began; until [ -e go ]; do sleep 0.01; done");
  const auto first = rig.task(), queued = rig.behind(first, "y");
  rig.start(first);
  rig.start(queued);
  rig.await_line("began");
  rig.node.handle(order::Revoke{first.slot});
  rig.await_return(queued);
  rig.folder.write("go", "");
  CHECK(rig.end_of(first).ending == protocol::Ending::done);
  CHECK(rig.all<report::Began>().size() == 1);
}

TEST_CASE("a stopped task gets its signal and its grace, and is not done even if it exits 0") {
  Rig rig;
  rig.folder.write("train", R"(trap 'sleep 0.4; echo > saved; exit 0' USR2; echo > began
                               while :; do sleep 0.01 || true; done)");
  const char* run = GENERATE("bash train", "bash train; echo > went-on", "bash -c 'bash train; true' | cat");
  CAPTURE(run);
  rig.step(run).stop_signal = SIGUSR2;
  const auto start = rig.task();
  rig.start(start);
  rig.await_line("began");
  rig.node.handle(order::Stop{start.slot, 10min});
  CHECK(rig.end_of(start).ending == protocol::Ending::interrupted);
  if (!contains(run, "cat")) CHECK(rig.exists("saved"));
  CHECK_FALSE(rig.exists("went-on"));
}

TEST_CASE("a second Stop shortens the grace") {
  Rig rig;
  rig.step("trap 'echo > warned' TERM; echo > began; while :; do sleep 0.01 || true; done");
  const auto start = rig.task();
  rig.start(start);
  rig.await_line("began");
  rig.node.handle(order::Stop{start.slot, 10min});
  rig.await_line("warned");
  CHECK(rig.all<report::Ended>().empty());
  rig.node.handle(order::Stop{start.slot, 0s});
  CHECK(rig.end_of(start).exit_code == 128 + SIGKILL);
}

TEST_CASE("a task that passes its timeout is stopped, and the slot goes on") {
  Rig rig;
  rig.step("trap '' TERM; [ $item = quick ] || sleep 600").stop_grace = 50ms;
  auto slow = rig.task();
  slow.timeout = 200ms;
  rig.start(slow);
  CHECK(rig.run(rig.behind(slow, "quick")).ending == protocol::Ending::done);
  CHECK(rig.end_of(slow).ending == protocol::Ending::timed_out);
  CHECK(rig.end_of(slow).reason == "timed out after 200ms");
}

TEST_CASE("a keeper survives a stop signal and reports it once, and nothing more begins") {
  Rig rig;
  rig.step("echo $PPID > keeper; until [ -e go ]; do sleep 0.01; done");
  const auto first = rig.task(), queued = rig.behind(first, "y");
  rig.start(first);
  rig.start(queued);
  const int keeper = std::stoi(rig.await_line("keeper"));
  kill(keeper, SIGTERM);
  CHECK(rig.await<report::Signalled>().signal == SIGTERM);
  kill(keeper, SIGUSR1);
  rig.await_return(queued);
  rig.folder.write("go", "");
  CHECK(rig.end_of(first).ending == protocol::Ending::interrupted);

  const auto late = rig.task();
  rig.start(late);
  rig.await_return(late);
  CHECK(rig.all<report::Signalled>().size() == 1);
  rig.node.signalled(SIGINT);
  rig.finish();
  CHECK(rig.all<report::Signalled>().size() == 2);
  CHECK(rig.all<report::Confirmed>().empty());
}

TEST_CASE("keepers kill their tasks when the lease runs out, even if the rank is frozen") {
  Rig rig;
  rig.plan.lease = 1500ms;
  rig.step("echo $$ > pid; sleep 600");
  rig.step("true");
  const auto start = rig.task();
  rig.start(start);
  const std::string pid = rig.await_line("pid");
  for (const Instant give_up = monotonic_now() + 60s; process_runs(pid) && monotonic_now() < give_up;) {
    std::this_thread::sleep_for(20ms);
  }
  CHECK_FALSE(process_runs(pid));
  rig.renews = false;
  CHECK(rig.end_of(start).ending == protocol::Ending::lost);
  rig.node.handle(order::Renew{.heard = Duration{}});  // It was held up on its way.
  const auto refused = rig.task(1);
  rig.start(refused);
  rig.await_return(refused);

  rig.renews = true;
  rig.node.handle(order::Renew{});
  CHECK(rig.run(rig.task(1)).ending == protocol::Ending::done);
}

TEST_CASE("Finish kills what is left") {
  Rig rig;
  rig.step(std::string(kStubbornFamily) + "wait");
  rig.start(rig.task());
  rig.await_line("keeper");
  rig.finish();
  CHECK_FALSE(process_runs(rig.await_line("hidden")));
  CHECK(rig.await<report::Ended>().ending == protocol::Ending::interrupted);
}

TEST_CASE("finally runs after every attempt, and its failure fails a good one") {
  Rig rig;
  rig.step("[ $item != slow ] || sleep 600; [ $item != bad ]").finally =
      "echo $item $PACKRUN_EXIT_CODE >> finals; [ $item != untidy ]";
  CHECK(rig.run(rig.task(0, "good")).ending == protocol::Ending::done);
  CHECK(rig.run(rig.task(0, "bad")).reason == "exit status 1");
  CHECK(rig.run(rig.task(0, "untidy")).reason == "`finally` failed: exit status 1");
  const auto slow = rig.task(0, "slow");
  rig.start(slow);
  rig.until([&] { return rig.all<report::Began>().size() == 4; });
  rig.node.handle(order::Stop{slow.slot, 0s});
  CHECK(rig.end_of(slow).ending == protocol::Ending::interrupted);
  CHECK(rig.read("finals").starts_with("good 0\nbad 1\nuntidy 0\nslow 1"));
}

TEST_CASE("a dead run's processes and scratch folders are cleared before tasks start") {
  Rig old;
  old.step("env -i sleep 600 & echo $! > bare; echo $PACKRUN_SCRATCH > scratch-path; wait").scratch = true;
  old.start(old.task());
  const std::string scratch = old.await_line("scratch-path");
  Rig bystander;
  // As a job that one of the old run's tasks submitted.
  bystander.step(fmt::format("echo $$ > pid; PACKRUN_RUN={:016x} SLURM_JOB_ID=77 exec sleep 600",
                             index_of(old.plan.run)));
  bystander.start(bystander.task());
  const std::string innocent = bystander.await_line("pid");

  Rig rig;
  rig.plan.scratch_dir = old.folder / "scratch";
  rig.step("true");
  if (GENERATE(true, false)) {
    rig.plan.dead_runs = {old.plan.run};
  } else {
    rig.prepare();
    rig.node.handle(order::Renew{{old.plan.run}});
  }
  rig.run();
  CHECK_FALSE(process_runs(old.await_line("bare")));
  CHECK_FALSE(rig.exists(scratch));
  CHECK(contains(rig.await<report::Notice>().text, "that an earlier run left behind"));
  CHECK(process_runs(innocent));
}
