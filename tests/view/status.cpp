#include "packrun/view/status.h"

#include <fcntl.h>

#include <algorithm>
#include <cstdlib>

#include "packrun/base/owned.h"
#include "packrun/base/text.h"
#include "story.h"
#include "support/catch.h"

using namespace packrun;
using namespace packrun::view;
using namespace packrun::view::testing;

namespace {

std::vector<store::StepRecord> two_steps() {
  return {{.name = "segment", .each = {"subject"}}, {.name = "summary", .after = {"segment"}}};
}

/// Ten subjects: four done, one failed, two running.
void run_halfway(Story& story, const RunSettings& settings) {
  story.start(settings);
  story.mark("segment", numbered("sub-", 10));
  story.mark("summary", {""});
  for (const auto& item : numbered("sub-", 4)) story.attempt({.step = "segment", .item = item});
  story.attempt({.step = "segment",
                 .item = "sub-5",
                 .ending = protocol::Ending::failed,
                 .reason = "exit status 1",
                 .log = "reading\n\nno such file\n"});
  for (const char* item : {"sub-6", "sub-7"})
    story.attempt({.step = "segment", .item = item, .ending = protocol::Ending::none});
  story.pulse(10min,
              {.time_left = 50min,
               .eta = 7min,
               .loads = {{.node = 0, .used = gib(2), .reserved = {2, gib(6), 1}, .busy_cpus = 1.0}},
               .pending = {{.step = 0, .reason = graph::PendingReason::memory, .detail = "needs 3G"}}});
}

void fail(Story& story, const std::string& item, const std::string& reason, const std::string& log) {
  story.attempt(
      {.step = "segment", .item = item, .ending = protocol::Ending::failed, .reason = reason, .log = log});
}

std::size_t widest(const std::string& text) {
  std::size_t width = 0;
  for (const auto line : split(text, '\n')) width = std::max(width, display_width(line));
  return width;
}

}  // namespace

TEST_CASE("status shows steps, jobs, nodes, failures and what to type, at one glance") {
  Story story(two_steps());
  run_halfway(story, {.job = "41", .nodes = {node("n1", 4, gib(8), 2)}});
  Snapshot snapshot = story.look(10min + 30s);
  snapshot.queue.jobs = {
      {.id = "42", .shape = "default", .state = batch::QueueState::queued, .reason = "Priority"}};

  CHECK(status_text(snapshot) == R"(study  running  4/11 done (36%)  1 failed  ETA 6m30s

  segment  ########xx>>>>......   4/10  1 failed, 2 running, waits for memory
  summary  ....................   0/1

  job 41  running for 10m30s; 49m30s left; 1 node, 4 CPUs, 8G, 2 GPUs
  job 42  queued  Priority

      CPUs used/reserved/all  memory used/reserved/all  GPUs
  n1  ##--.... 1.0/2/4        ##----.. 2G/6G/8G         1/2

  failed segment/sub-5: exit status 1
    | reading
    | no such file

Next: packrun why study.toml segment/sub-5  # see why it failed
      packrun status study.toml --watch  # follow it
)");
}

TEST_CASE("a run that died shows as stopped, and its running tasks as pending") {
  Story story(two_steps());
  run_halfway(story, {.job = "41", .submission = "abc"});
  const std::string text = status_text(story.look(1h, true));
  CAPTURE(text);
  CHECK(text.starts_with("study  stopped"));
  CHECK(contains(text, "it died"));
  CHECK(contains(text, "packrun submit study.toml  # resume"));
  CHECK_FALSE(contains(text, "running"));
  CHECK_FALSE(contains(text, "ETA"));
}

TEST_CASE("the next command follows how the workflow stands") {
  Story story(two_steps());
  CHECK(contains(status_text(story.look()), "packrun run study.toml  # start"));

  story.start();
  story.mark("summary", {""}, store::TaskState::blocked);
  fail(story, "a b", "exit status 1", "");
  story.end(1min, ExitStatus::failed);
  CHECK(contains(status_text(story.look()), "packrun why study.toml 'segment/a b'"));
  CHECK(contains(status_text(story.look()), "packrun run study.toml  # retry the failed tasks"));

  story.start({.at = 2min});
  story.attempt({.step = "segment", .item = "a b"});
  story.attempt({.step = "summary"});
  story.end(3min);
  CHECK(status_text(story.look()).starts_with("study  done  2/2 done (100%)\n"));
  CHECK(contains(status_text(story.look()), "packrun report study.toml"));
}

TEST_CASE("failures are grouped by cause, whatever item and numbers their words hold") {
  Story story(two_steps());
  story.start();
  for (const auto& item : numbered("sub-", 3))
    fail(story, item, "exit status 1", "no file " + item + ".nii\n");
  fail(story, "alice", "exit status 1", "no file alice.nii\n");
  fail(story, "sub-5", "exit status 1", "diverged at 0.25\n");
  fail(story, "sub-6", "exit status 1", "diverged at 17\n");
  story.attempt(
      {.step = "segment", .item = "sub-7", .ending = protocol::Ending::timed_out, .reason = "passed 1h"});
  story.end(1h, ExitStatus::failed);

  CHECK(contains(status_text(story.look()), R"(
  failed segment/sub-1 and 3 more: exit status 1
    | no file sub-1.nii
  failed segment/sub-5 and 1 more: exit status 1
    | diverged at 0.25
  failed segment/sub-7: passed 1h
)"));
}

TEST_CASE("last lines that all differ are taken for output, not for causes") {
  Story story(two_steps());
  story.start();
  for (const char letter : std::string("abcdefgh")) {
    fail(story, std::to_string(letter), "exit status 1", std::string(3, letter));
  }
  CHECK(contains(status_text(story.look()), "and 7 more: exit status 1"));
}

TEST_CASE("one failure and one task left show in a bar of thousands") {
  Story story(two_steps());
  story.start();
  story.mark("segment", numbered("", 5000), store::TaskState::done);
  story.mark("segment", {"left"});
  fail(story, "bad", "exit status 1", "");
  CHECK(contains(status_text(story.look()), "##################x.  5000/5002"));
}

TEST_CASE("the watched screen fits the terminal, however much there is to show") {
  std::vector<store::StepRecord> steps;
  for (const auto& name : numbered("a_step_with_a_very_long_name_", 30)) steps.push_back({.name = name});
  Story story(steps);
  RunSettings settings{.job = "123456789.a-long-server-name"};
  record::Heartbeat pulse;
  for (const auto& name : numbered("compute-node-in-rack-", 300)) {
    pulse.loads.push_back(
        {static_cast<std::uint32_t>(settings.nodes.size()), gib(400), {128, gib(500), 4}, 127.5});
    settings.nodes.push_back(node(name, 128, gib(1000), 8));
  }
  story.start(settings);
  story.pulse(1h, pulse);
  for (const auto& step : steps) {
    story.attempt({.step = step.name,
                   .item = "被験者" + std::string(90, 'x'),
                   .ending = protocol::Ending::failed,
                   .reason = "exit status 1",
                   .log = std::string(500, 'y') + "\nz\n"});
  }
  const auto [columns, rows] =
      GENERATE(table<std::size_t, std::size_t>({{80, 24}, {80, 60}, {40, 12}, {200, 5}, {1, 1}}));
  const std::string text =
      status_text(story.look(), {.unicode = true, .columns = columns, .rows = rows}, true);
  CAPTURE(text);
  CHECK(widest(text) <= columns);
  CHECK(static_cast<std::size_t>(std::count(text.begin(), text.end(), '\n')) <
        std::max<std::size_t>(rows, 2));
  if (rows >= 24) {
    CHECK(contains(text, "packrun why"));
    const auto sums = split(std::string_view(text).substr(text.find("T/")), '\n').front();
    CHECK_FALSE(sums.ends_with("..."));
  }
}

TEST_CASE("names, reasons and logs stay text in the terminal") {
  const std::string hostile(kHostile);
  Story story(two_steps());
  story.start({.job = hostile, .nodes = {node(hostile, 1, gib(1))}});
  fail(story, hostile, hostile, hostile);
  const std::string text = status_text(story.look());
  CAPTURE(text);
  CHECK(is_harmless(text));
  CHECK(contains(text, "\\x1b]0;t\\x07"));
}

TEST_CASE("colour needs a terminal, and NO_COLOR turns it off") {
  Story story(two_steps());
  run_halfway(story, {});
  CHECK(contains(status_text(story.look(), {.colour = true}), "\x1b[31m1 failed\x1b[0m"));

  const Fd terminal(posix_openpt(O_RDWR | O_NOCTTY));
  const Fd file(open("/dev/null", O_WRONLY));
  REQUIRE(terminal);
  CHECK(detect_terminal(terminal.get(), {}).colour);
  CHECK(detect_terminal(terminal.get(), {{"NO_COLOR", ""}}).colour);
  CHECK_FALSE(detect_terminal(terminal.get(), {{"NO_COLOR", "1"}}).colour);
  CHECK_FALSE(detect_terminal(terminal.get(), {{"TERM", "dumb"}}).colour);
  CHECK_FALSE(detect_terminal(file.get(), {}).colour);
  CHECK(detect_terminal(file.get(), {{"LANG", "de_DE.UTF-8"}}).unicode);
  CHECK_FALSE(detect_terminal(file.get(), {{"LANG", "de_DE.UTF-8"}, {"LC_ALL", "C"}}).unicode);
}

TEST_CASE("an observer tells a live run from a dead one") {
  Story story(two_steps());
  const auto is_live = [&](const RunSettings& settings) {
    story.start(settings);
    story.flush();
    return static_cast<bool>(Observer(story.folder().path(), "", false).snapshot().live.back());
  };
  ProcessId reused = own_process_id();
  ++reused.start_ticks;
  const ProcessId elsewhere{.host = "another host", .pid = 1};

  CHECK(is_live({.at = -1h, .process = own_process_id()}));
  CHECK_FALSE(is_live({.process = reused}));
  CHECK(is_live({.at = 1h, .process = elsewhere}));
  CHECK_FALSE(is_live({.at = -3min, .process = elsewhere}));
}

TEST_CASE("an observer follows a journal as it grows, and forgets a state folder that is removed") {
  Story story(two_steps());
  Observer observer(story.folder().path(), "", false);
  CHECK_FALSE(observer.snapshot().is_active());
  story.start({.process = own_process_id()});
  story.flush();
  CHECK(observer.snapshot().is_active());
  story.end(1s);
  story.flush();
  CHECK_FALSE(observer.snapshot().is_active());

  std::filesystem::remove_all(story.folder().path());
  CHECK(observer.snapshot().history.runs.empty());
}
