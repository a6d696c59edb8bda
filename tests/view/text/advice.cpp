#include "packrun/view/text.h"

#include "packrun/base/text.h"
#include "support/catch.h"
#include "view/history_builder.h"

using namespace packrun;
using namespace packrun::view;
using namespace packrun::view::testing;

namespace {

std::string advice_text(HistoryBuilder& builder) {
  return join(advice_lines(builder.snapshot().history), "\n");
}

/// Keeps `slots` tasks like `model` running, for `rounds` one after another.
void fill(HistoryBuilder& builder, TestAttempt model, int slots, int rounds) {
  const std::string prefix = model.item;
  for (int round = 0; round < rounds; ++round, model.at += model.elapsed) {
    for (int slot = 0; slot < slots; ++slot) {
      model.item = prefix + std::to_string(round * slots + slot);
      builder.attempt(model);
    }
  }
}

}  // namespace

TEST_CASE("a job that asked for far too much is told so, with the lines for next time") {
  HistoryBuilder builder({{.name = "segment", .memory = gib(32)}});
  builder.start({.job = "41", .nodes = {node("n1", 8, gib(320))}, .time_limit = 12h});
  fill(builder, {.step = "segment", .elapsed = 10min, .budget = gib(32), .peak = gib(2)}, 8, 6);
  builder.heartbeat(30min, {.loads = {{.used = gib(11)}}});
  builder.end(1h);

  CHECK(advice_text(builder) == R"(You asked for 320G and used 11G.
You asked for 12h and used 1h.
segment reserves 32G and never passed 2G.
For next time (`packrun report` has more):
  [job] nodes = 1, node_cpus = 8, node_memory = "21G", time = "1h20m"
  [steps.segment] memory = "2.5G", time = "10m")");
}

TEST_CASE("a job that was well used gets no advice") {
  HistoryBuilder builder({{.name = "segment", .memory = gib(2)}});
  builder.start({.job = "41", .time_limit = 90min});
  fill(builder, {.step = "segment", .elapsed = 10min, .budget = gib(2), .peak = mib(1500)}, 4, 6);
  builder.heartbeat(30min, {.loads = {{.used = gib(6)}}});
  builder.end(1h);
  CHECK(advice_text(builder).empty());
}

TEST_CASE("a short run on a laptop, or one that did nothing, gets no advice") {
  HistoryBuilder builder({{.name = "segment", .memory = gib(4)}});
  builder.start();
  builder.attempt({.step = "segment"});
  builder.end(2s);
  CHECK(advice_text(builder).empty());
  builder.start({.job = "41", .at = 1min});
  builder.end(2min);
  CHECK(advice_text(builder).empty());
}

TEST_CASE("a job that ran out of time is told how long all of the work needs") {
  HistoryBuilder builder({{.name = "segment"}, {.name = "summary"}});
  builder.start({.job = "41", .time_limit = 1h});
  builder.mark("summary", {""});
  builder.mark("segment", numbered("left", 72));
  fill(builder, {.step = "segment", .elapsed = 10min, .peak = mib(1500)}, 4, 6);
  builder.end(1h, ExitStatus::stopped_early);
  const std::string text = advice_text(builder);
  CAPTURE(text);
  CHECK(contains(text, "the whole workflow needs up to 5h30m"));  // Four hours, a summary and a margin.

  // Nothing is known of how long a whole step takes, so no time is made up.
  builder.start({.job = "42", .at = 2h, .time_limit = 1h});
  builder.mark("summary", numbered("", 50));
  builder.attempt({.step = "segment", .item = "left1", .at = 2h});
  builder.end(3h, ExitStatus::stopped_early);
  CHECK_FALSE(contains(advice_text(builder), "the whole workflow needs"));
}

TEST_CASE("a step that was stopped for memory is given more than it was seen to hold") {
  HistoryBuilder builder({{.name = "mesh", .memory = gib(1)}});
  builder.start();
  builder.attempt({.step = "mesh", .ending = protocol::Ending::memory_stop, .peak = gib(6)});
  builder.end(2s, ExitStatus::failed);
  const std::string text = advice_text(builder);
  CAPTURE(text);
  CHECK(contains(text, "mesh ran out of memory once, and reached 6G."));
  CHECK(contains(text, R"([steps.mesh] memory = "9G")"));
}

TEST_CASE("idle CPUs and GPUs are pointed out") {
  HistoryBuilder builder({{.name = "serial", .cpus = 4}});
  builder.start({.job = "41", .nodes = {node("n1", 8, gib(8), 2)}});
  fill(builder, {.step = "serial", .elapsed = 10min, .cpus = 4, .busy_cpus = 1, .peak = gib(5)}, 2, 3);
  builder.end(30min);
  const std::string text = advice_text(builder);
  CAPTURE(text);
  CHECK(contains(text, "You asked for 8 CPUs and kept 2.0 busy on average; tasks reserved 8.0."));
  CHECK(contains(text, "You asked for 2 GPUs, and tasks held 0% of that."));
  CHECK(contains(text, "[steps.serial] cpus = 1"));
  CHECK_FALSE(contains(text, "node_gpus"));
}

TEST_CASE("the advised node is of a kind that was seen, with more time if that makes the job smaller") {
  HistoryBuilder builder({{.name = "count"}, {.name = "train", .gpus = 1}});
  builder.start({.job = "41", .nodes = {node("n1", 12, gib(100)), node("g1", 4, gib(100), 1)}});
  fill(builder, {.step = "count", .elapsed = 1h}, 15, 1);
  builder.attempt({.step = "train", .elapsed = 1h, .node = 1, .gpus = "0"});
  builder.end(1h);
  CHECK(contains(advice_text(builder),
                 R"(nodes = 1, node_cpus = 4, node_memory = "700M", node_gpus = 1, time = "5h30m")"));
}

TEST_CASE("tasks that have not ended are as busy as their nodes were seen to be") {
  HistoryBuilder builder({{.name = "serial"}});
  builder.start({.job = "41"});
  builder.attempt({.step = "serial", .ending = protocol::Ending::none, .cpus = 4});
  builder.heartbeat(30min, {.loads = {{.busy_cpus = 0.5}}});
  builder.heartbeat(1h, {.loads = {{.busy_cpus = 1.5}}});
  CHECK(contains(advice_text(builder), "kept 1.0 busy on average; tasks reserved 4.0"));
}

TEST_CASE("each shape of job is advised from its own steps") {
  HistoryBuilder builder({{.name = "count"}, {.name = "train", .gpus = 1}});
  builder.start({.job = "41", .nodes = {node("n1", 4, gib(100))}, .shape = "default"});
  builder.mark("train", {""});
  fill(builder, {.step = "count", .elapsed = 10min}, 4, 1);
  builder.end(10min);
  CHECK(contains(advice_text(builder), R"([job] nodes = 1, node_cpus = 4, node_memory = "700M", time)"));
  builder.start({.job = "42", .nodes = {node("g1", 1, gib(100), 1)}, .at = 20min, .shape = "gpu"});
  builder.attempt({.step = "train", .at = 20min, .elapsed = 10min, .peak = gib(10), .gpus = "0"});
  builder.end(30min);
  const std::string text = advice_text(builder);
  CAPTURE(text);
  CHECK(contains(text, R"([job] nodes = 1, node_cpus = 4, node_memory = "700M")"));
  CHECK(contains(text, R"([jobs.gpu] nodes = 1, node_cpus = 1, node_memory = "13G", node_gpus = 1)"));
}
