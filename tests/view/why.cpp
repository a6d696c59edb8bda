#include "packrun/view/why.h"

#include "story.h"
#include "support/catch.h"
#include "view/explanation.h"

using namespace packrun;
using namespace packrun::view;
using namespace packrun::view::testing;

namespace {

using Tasks = std::vector<std::string>;

std::string why(const Snapshot& snapshot, std::string_view task) {
  return render(why_lines(snapshot, find_task(snapshot, task), {}), {});
}

Tasks holders(const Snapshot& snapshot, std::string_view task) {
  Tasks names;
  for (const TaskView& holder : explain(snapshot, find_task(snapshot, task)).holders) {
    names.push_back(holder.name());
  }
  return names;
}

std::string refusal(const Snapshot& snapshot, std::string_view task) {
  try {
    return "found " + find_task(snapshot, task).name();
  } catch (const UserError& error) {
    return error.what();
  }
}

Story pipeline() {
  return Story({{.name = "denoise", .each = {"subject"}},
                {.name = "segment", .each = {"subject"}, .after = {"denoise"}},
                {.name = "summary", .after = {"segment"}},
                {.name = "tidy", .after = {"segment"}, .when_ended = true}});
}

}  // namespace

TEST_CASE("why lists each attempt's node, budget, peak and ending, and the end of the log") {
  Story story = pipeline();
  story.start({.job = "41", .nodes = {node("n1", 4, gib(8)), node("n2", 4, gib(8))}});
  story.attempt({.step = "denoise",
                 .item = "a",
                 .elapsed = 90s,
                 .ending = protocol::Ending::memory_stop,
                 .reason = "passed its budget",
                 .peak = gib(3)});
  story.attempt({.step = "denoise",
                 .item = "a",
                 .elapsed = 5min,
                 .ending = protocol::Ending::failed,
                 .reason = "exit status 1",
                 .node = 1,
                 .budget = gib(6),
                 .peak = gib(4),
                 .log = "bad header\n"});

  CHECK(why(story.look(), "denoise/a") == R"(denoise/a  failed
It failed: exit status 1.

  #  JOB  NODE  BUDGET  PEAK  TIME   ENDING
  1  41   n1    1G      3G    1m30s  memory stop: passed its budget
  2  41   n2    6G      4G    5m     failed: exit status 1

  | bad header

Next: packrun log study.toml denoise/a
)");
}

TEST_CASE("a task waits for its own subject, and a gather for all that are unfinished") {
  Story story = pipeline();
  story.start();
  for (const char* step : {"denoise", "segment"}) story.mark(step, {"a", "b", "c"});
  story.mark("summary", {""});
  story.mark("segment", {"c"}, store::TaskState::done);
  const Snapshot snapshot = story.look();
  CHECK(holders(snapshot, "segment/b") == Tasks{"denoise/b"});
  CHECK(holders(snapshot, "summary") == Tasks{"segment/a", "segment/b"});
  CHECK(contains(why(snapshot, "summary"), "It waits for 2 tasks:"));
}

TEST_CASE("a ready task says what the live run lacks") {
  const auto [wait, words] = GENERATE(
      table<graph::PendingReason, std::string>({{graph::PendingReason::memory, "memory"},
                                                {graph::PendingReason::gpu, "a GPU"},
                                                {graph::PendingReason::counter, "a counter"},
                                                {graph::PendingReason::time, "a job with more time left"}}));
  Story story = pipeline();
  story.start();
  story.mark("denoise", {"a"});
  story.pulse(1s, {.pending = {{.step = 0, .reason = wait, .detail = "the figures"}}});
  CHECK(contains(why(story.look(), "denoise/a"), "It is ready, and waits for " + words + ": the figures."));
  CHECK(contains(why(story.look(1h, true), "denoise/a"), "No run is active"));

  Snapshot queued = story.look(1h, true);
  queued.queue.jobs = {{.id = "42"}};
  CHECK(contains(why(queued, "denoise/a"), "It waits for job 42 to start."));
}

TEST_CASE(
    "a blocked task names the failure at the root, which a step with `when = ended` does not wait for") {
  Story story = pipeline();
  story.start();
  story.attempt(
      {.step = "denoise", .item = "a", .ending = protocol::Ending::failed, .reason = "exit status 1"});
  story.mark("segment", {"a"}, store::TaskState::blocked);
  story.mark("segment", {"b"});
  story.mark("summary", {""}, store::TaskState::blocked);
  story.mark("tidy", {""});
  CHECK(holders(story.look(), "summary") == Tasks{"denoise/a"});
  CHECK(holders(story.look(), "tidy") == Tasks{"segment/b"});
}

TEST_CASE("why says what made a done task run again, before and after it has") {
  Story story = pipeline();
  story.start();
  story.attempt({.step = "denoise", .item = "a"});
  story.end(1min);
  story.start({.at = 2min});
  story.mark("denoise", {"a"}, store::TaskState::pending, "its command changed");
  CHECK(contains(why(story.look(), "denoise/a"), "It must run again: its command changed."));

  story.attempt({.step = "denoise", .item = "a", .ending = protocol::Ending::failed}, true);
  story.attempt({.step = "denoise", .item = "a"});
  CHECK(contains(why(story.look(), "denoise/a"), "It ran again: its command changed."));
}

TEST_CASE("parents are found in products, though ids hold commas") {
  Story story({{.name = "prepare", .each = {"subject"}},
               {.name = "fit", .each = {"subject", "seed"}, .after = {"prepare"}},
               {.name = "by_seed", .each = {"seed"}, .after = {"fit"}}});
  story.start();
  story.mark("prepare", {"Doe, J", "Doe"});
  story.mark("fit", {"Doe, J,1", "Doe, J,11", "Doe,1", "Doe,11"});
  story.mark("by_seed", {"1", "11"});
  CHECK(holders(story.look(), "fit/Doe, J,11") == Tasks{"prepare/Doe, J"});
  CHECK(holders(story.look(), "by_seed/1") == Tasks{"fit/Doe, J,1", "fit/Doe,1"});
}

TEST_CASE("parents are found across sets that are read per item") {
  Story story({{.name = "split", .each = {"sample"}},
               {.name = "align", .each = {"piece"}, .after = {"split"}},
               {.name = "merge", .each = {"sample"}, .after = {"align"}}},
              {{"piece", "sample"}});
  story.start();
  for (const char* step : {"split", "merge"}) story.mark(step, {"x/a", "x/ab"});
  story.mark("align", {"x/a/1", "x/a/2", "x/ab/1"});
  CHECK(holders(story.look(), "align/x/ab/1") == Tasks{"split/x/ab"});
  CHECK(holders(story.look(), "merge/x/a") == Tasks{"align/x/a/1", "align/x/a/2"});
}

TEST_CASE("a task whose parents are not listed yet waits for what their set waits for") {
  Story story({{.name = "split", .each = {"sample"}},
               {.name = "align", .each = {"piece"}, .after = {"split", "items.piece"}},
               {.name = "merge", .each = {"sample"}, .after = {"align", "items.piece"}},
               {.name = "summary", .after = {"align", "items.piece"}},
               {.name = "items.piece", .is_expansion = true, .each = {"sample"}, .after = {"split"}}},
              {{"piece", "sample"}});
  story.start();
  for (const char* step : {"split", "merge"}) story.mark(step, {"a", "b"});
  story.mark("summary", {""});
  story.mark("align", {"b/1"});
  CHECK(holders(story.look(), "merge/a") == Tasks{"split/a"});
  CHECK(holders(story.look(), "align/b/1") == Tasks{"split/b"});
  CHECK(holders(story.look(), "summary") == Tasks{"split/a", "split/b", "align/b/1"});
}

TEST_CASE("a wrong task name gets a suggestion") {
  Story story = pipeline();
  CHECK(contains(refusal(story.look(), "denoise/a"), "has not run yet"));
  story.start();
  story.mark("denoise", {"sub-01"});
  CHECK(contains(refusal(story.look(), "denoize/sub-01"), "did you mean `denoise/sub-01`?"));
  CHECK(contains(refusal(story.look(), "denoise/sub01"), "did you mean `denoise/sub-01`?"));
  CHECK(contains(refusal(story.look(), "denoise"), "is a step, not a task"));
  CHECK(is_harmless(refusal(story.look(), kHostile)));
}

TEST_CASE("names, reasons and logs stay text in why") {
  const std::string hostile(kHostile);
  Story story = pipeline();
  story.start({.job = hostile, .nodes = {node(hostile, 1, gib(1))}});
  story.attempt({.step = "denoise",
                 .item = hostile,
                 .ending = protocol::Ending::failed,
                 .reason = hostile,
                 .gpus = hostile,
                 .log = hostile});
  story.mark("segment", {hostile}, store::TaskState::blocked, hostile);
  CHECK(is_harmless(why(story.look(), "denoise/" + hostile)));
  CHECK(is_harmless(why(story.look(), "segment/" + hostile)));
}
