#include <fmt/core.h>

#include <filesystem>

#include "node/node_fixture.h"
#include "support/catch.h"

using namespace packrun;
using namespace packrun::node;

TEST_CASE("a dead run's processes and scratch folders are cleared before tasks start") {
  NodeFixture old;
  old.step("env -i sleep 600 & echo $! > bare; echo $PACKRUN_SCRATCH > scratch-path; wait").scratch = true;
  old.start(old.task());
  const std::string scratch = old.await_line("scratch-path");
  NodeFixture bystander;
  // As a job that one of the old run's tasks submitted.
  bystander.step(fmt::format("echo $$ > pid; PACKRUN_RUN={:016x} SLURM_JOB_ID=77 exec sleep 600",
                             index_of(old.plan.run)));
  bystander.start(bystander.task());
  const std::string innocent = bystander.await_line("pid");

  NodeFixture fixture;
  fixture.plan.scratch_dir = old.folder / "scratch";
  fixture.step("true");
  if (GENERATE(true, false)) {
    fixture.plan.dead_runs = {old.plan.run};
  } else {
    fixture.prepare();
    fixture.node.handle(order::Renew{{old.plan.run}});
  }
  fixture.run();
  CHECK_FALSE(process_runs(old.await_line("bare")));
  CHECK_FALSE(fixture.exists(scratch));
  CHECK(contains(fixture.await<report::Notice>().text, "that an earlier run left behind"));
  CHECK(process_runs(innocent));
}

TEST_CASE("scratch is private, outlasts finally, and goes even when read-only") {
  NodeFixture fixture;
  protocol::StepCommand& step =
      fixture.step(R"(cd "$PACKRUN_SCRATCH"; stat -c %a . ..; mkdir -p a/b; echo kept > a/b/f
                                  ln -s "$OLDPWD/precious" link; chmod -R a-w .; chmod 0 a/b)");
  step.scratch = true;
  step.finally = "ls $PACKRUN_SCRATCH";
  fixture.folder.write("precious/file", "");
  const auto start = fixture.task();
  CHECK(fixture.run(start).ending == protocol::Ending::done);
  CHECK(fixture.log_of(start) == "700\n700\na\nlink\n");
  fixture.finish();
  CHECK(std::filesystem::is_empty(fixture.folder / "scratch"));
  CHECK(fixture.exists("precious/file"));
}
