// Everything that is written as JSON, read back by an independent parser, and the CSV beside it.

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "packrun/base/text.h"
#include "packrun/view/report.h"
#include "packrun/view/status.h"
#include "packrun/view/tasks.h"
#include "packrun/view/why.h"
#include "story.h"
#include "support/catch.h"

using namespace packrun;
using namespace packrun::view;
using namespace packrun::view::testing;
using Json = nlohmann::json;

namespace {

std::string tasks(const Snapshot& snapshot, TableFormat format, bool only_failed = false) {
  std::string text;
  write_tasks(snapshot, format, only_failed, [&](std::string_view piece) { text += piece; });
  return text;
}

Json page_data(Story& story) { return Json::parse(report_data(story.look())); }

double highest(const Json& series) {
  const auto values = series.get<std::vector<double>>();
  return *std::max_element(values.begin(), values.end());
}

std::vector<std::string> names_in(const Json& table) {
  std::vector<std::string> names;
  for (const Json& row : table["rows"]) names.push_back(row[1]);
  return names;
}

void tell_of_three_tasks(Story& story) {
  story.start({.job = "41", .nodes = {node("n1", 4, gib(8), 2)}});
  story.mark("fit", {"007", "7", "NA", "gone"});
  story.mark("fit", {"gone"}, store::TaskState::dropped);
  story.attempt({.step = "fit", .item = "007", .elapsed = 1500ms, .gpus = "0,1", .gpu_peak = gib(3)});
  story.attempt({.step = "fit", .item = "7", .ending = protocol::Ending::failed, .reason = "exit status 1"});
}

}  // namespace

TEST_CASE("status --json counts the tasks of the workflow as it is now") {
  Story story({{.name = "items.piece", .is_expansion = true}, {.name = "fit"}});
  tell_of_three_tasks(story);
  story.mark("items.piece", {""});
  story.mark("a_step_that_was_removed", {"x"}, store::TaskState::done);
  const Json status = Json::parse(status_json(story.look()));
  CHECK(status["counts"] == Json{{"done", 1}, {"failed", 1}, {"running", 0}, {"pending", 1}, {"blocked", 0}});
  CHECK(status["state"] == "running");
  CHECK(status["steps"].size() == 1);
  CHECK(status["jobs"][0]["job"] == "41");
  CHECK(status["failures"][0]["tasks"] == Json{"fit/7"});
}

TEST_CASE("tasks gives the same figures as JSON, CSV and text, and keeps ids as text") {
  Story story({{.name = "fit"}});
  CHECK(Json::parse(tasks(story.look(), TableFormat::json)) == Json::array());
  tell_of_three_tasks(story);

  Json rows = Json::parse(tasks(story.look(), TableFormat::json));
  REQUIRE(rows.size() == 3);
  rows[0].erase("started");
  CHECK(rows[0] == Json::parse(R"({"task": "fit/007", "step": "fit", "item": "007", "state": "done",
      "attempts": 1, "node": "n1", "gpus": ["0", "1"], "memory_budget": 1073741824, "peak_memory": 104857600,
      "seconds": 1.5, "exit_code": 0, "cpus": 1, "cpu_seconds": 1.5, "gpu_memory_budget": null,
      "peak_gpu_memory": 3221225472, "job": "41", "reason": ""})"));
  CHECK(rows[2]["node"].is_null());
  CHECK(Json::parse(tasks(story.look(), TableFormat::json, true)) == Json::array({rows[1]}));

  CHECK(tasks(story.look(), TableFormat::csv) ==
        "task,step,item,state,attempts,node,gpus,memory_budget,peak_memory,seconds,exit_code,reason,"
        "gpu_memory_budget,peak_gpu_memory\n"
        "fit/007,fit,007,done,1,n1,\"0,1\",1073741824,104857600,1.500000,0,,,3221225472\n"
        "fit/7,fit,7,failed,1,n1,,1073741824,104857600,1.000000,1,exit status 1,,\n"
        "fit/NA,fit,NA,pending,0,,,,,,,,,\n");
  CHECK(tasks(story.look(), TableFormat::text) ==
        "TASK     STATE    ATTEMPTS  NODE  BUDGET    PEAK    TIME  EXIT  REASON\n"
        "fit/007  done            1  n1        1G    100M    1.5s     0\n"
        "fit/7    failed          1  n1        1G    100M      1s     1  exit status 1\n"
        "fit/NA   pending         0  -          -       -       -     -\n");
}

TEST_CASE("no CSV field is a formula") {
  CHECK(csv_field("=SUM(A1)") == "'=SUM(A1)");
  CHECK(csv_field("+1+1") == "'+1+1");
  CHECK(csv_field("-1+1") == "'-1+1");
  CHECK(csv_field(" @cmd") == "' @cmd");
  CHECK(csv_field("\t=1") == "\\x09=1");
  CHECK(csv_field("a;=1") == "\"a;=1\"");
  CHECK(csv_field("a\",=1") == "\"a\"\",=1\"");
  CHECK(csv_field("-12") == "-12");
  CHECK(csv_field("sub-01") == "sub-01");
}

TEST_CASE("names, reasons and logs stay text in JSON, CSV and the page") {
  const std::string hostile(kHostile);
  const std::string as_unicode = hostile.substr(0, hostile.size() - 1) + "\uFFFD";
  Story story({{.name = "fit"}});
  story.start({.job = hostile, .nodes = {node(hostile, 1, gib(1))}, .shape = hostile});
  story.attempt({.step = "fit",
                 .item = hostile,
                 .ending = protocol::Ending::failed,
                 .reason = hostile,
                 .log = hostile});
  const Snapshot snapshot = story.look();

  for (const std::string& text :
       {status_json(snapshot), tasks(snapshot, TableFormat::json), report_data(snapshot),
        why_json(snapshot, find_task(snapshot, "fit/" + hostile))}) {
    CAPTURE(text);
    CHECK(Json::accept(text));
    CHECK(is_harmless(text));
    CHECK_FALSE(contains(text, "<"));
  }
  CHECK(Json::parse(tasks(snapshot, TableFormat::json))[0]["item"] == as_unicode);
  CHECK(is_harmless(tasks(snapshot, TableFormat::text)));
  CHECK(is_harmless(tasks(snapshot, TableFormat::csv)));
  CHECK(contains(tasks(snapshot, TableFormat::csv), ",fit,\"'=1+1,\"\"</script>"));
  CHECK_FALSE(contains(report_page(report_data(snapshot), false), "<img"));
}

TEST_CASE("the timeline has a row for each node across jobs, and leaves out the wait between them") {
  Story story({{.name = "fit"}});
  story.start({.job = "41", .nodes = {node("n10", 4, gib(8)), node("n2", 2, gib(4))}});
  story.attempt({.step = "fit", .item = "a", .at = 10s, .elapsed = 50s, .node = 1, .budget = gib(3)});
  story.pulse(30s, {.loads = {{.node = 1, .used = gib(2)}}});
  story.end(100s);
  story.start({.job = "42", .at = 1h});  // It found nothing to do.
  story.end(1h + 1s);
  story.start({.job = "43", .nodes = {node("n2", 2, gib(6))}, .at = 24h});
  story.attempt(
      {.step = "fit", .item = "b", .at = 24h + 20s, .elapsed = 30s, .ending = protocol::Ending::failed});
  story.end(24h + 100s);

  const Json timeline = page_data(story)["timeline"];
  CHECK(timeline["seconds"] == 200);
  CHECK(timeline["runs"].size() == 2);
  CHECK(timeline["bars"] == Json::parse(R"([[0, 0, "a", 1, 10, 50, 1, "done", 3221225472, 104857600],
                                            [0, 0, "b", 1, 120, 30, 1, "failed", 1073741824, 104857600]])"));
  REQUIRE(timeline["rows"].size() == 2);
  const Json& n2 = timeline["rows"][0];
  const auto at = [&](const char* series, std::size_t second) {
    return n2[series][second * n2[series].size() / 200];
  };
  CHECK(n2["name"] == "n2");
  CHECK(Json{at("used", 20), at("reserved", 20), at("limit", 20)} == Json{2048, 3072, 4096});
  CHECK(Json{at("used", 130), at("reserved", 130), at("limit", 130)} == Json{0, 1024, 6144});
  CHECK(highest(n2["limit"]) == 6144);
  CHECK(timeline["rows"][1]["limit"].back() == 0);
}

TEST_CASE("jobs that share a node at one time add up, and a moment's peak is never lost") {
  Story story({{.name = "fit"}});
  for (const char* item : {"a", "b"}) {
    story.start({.job = item});
    story.attempt({.step = "fit", .item = item, .elapsed = 10h});
    story.pulse(5h, {.loads = {{.used = gib(1)}}});
    story.pulse(5h + 1s, {.loads = {{.used = gib(7)}}});
    story.pulse(5h + 2s, {.loads = {{.used = gib(1)}}});
    story.end(10h);
  }
  const Json timeline = page_data(story)["timeline"];
  CHECK(timeline["seconds"] == 36000);
  CHECK(highest(timeline["rows"][0]["limit"]) == 2 * 8192);
  CHECK(highest(timeline["rows"][0]["used"]) == 2 * 7168);
}

TEST_CASE("a GPU counts as held for its tasks' time, and in part if they share it") {
  Story story({{.name = "train"}});
  story.start({.nodes = {node("g1", 4, gib(8), 3)}});
  story.attempt({.step = "train", .item = "a", .elapsed = 50s, .gpus = "0", .gpu_peak = gib(30)});
  story.attempt({.step = "train", .item = "b", .elapsed = 100s, .gpus = "1", .gpu_budget = gib(20)});
  story.end(100s);
  const Json gpus = page_data(story)["gpus"];
  REQUIRE(gpus.size() == 3);
  CHECK(Json{gpus[0]["share"], gpus[1]["share"], gpus[2]["share"]} == Json{0.5, 0.25, 0});
  CHECK(gpus[0]["peak"] == gib(30).count());
}

TEST_CASE("a step's chart has its smallest and largest peak, and every duration") {
  Story story({{.name = "fit"}});
  story.start();
  for (int i = 1000; i >= 1; --i) {
    story.attempt({.step = "fit", .item = std::to_string(i), .elapsed = i * 1s, .peak = mib(i)});
  }
  const Json step = page_data(story)["steps"][0];
  CHECK(step["peaks"].front()[0] == "1");
  CHECK(step["peaks"].back()[0] == "1000");
  CHECK(step["seconds"]["median"] == 501);
  const auto durations = step["durations"].get<std::vector<int>>();
  CHECK(std::accumulate(durations.begin(), durations.end(), 0) == 1000);
}

TEST_CASE("a report on a large run is small, and keeps the tasks that matter", "[bulk]") {
  constexpr int kTasks = 25'000;
  constexpr std::uint32_t kNodes = 1000;
  Story story({{.name = "fit"}});
  RunSettings settings;
  for (const auto& name : numbered("node", kNodes)) settings.nodes.push_back(node(name, 64, gib(500), 4));
  story.start(settings);
  const std::string long_name = std::string(30, '<') + std::string(100, 'x');  // 7 MB in all, as JSON.
  for (int i = 0; i < kTasks; ++i) {
    story.attempt({.step = "fit",
                   .item = long_name + std::to_string(i),
                   .at = i * 100ms,
                   .node = static_cast<std::uint32_t>(i) % kNodes,
                   .gpus = "0"});
  }
  story.attempt({.step = "fit", .item = "largest", .peak = gib(9)});
  story.attempt({.step = "fit", .item = "longest", .elapsed = 30min});
  story.attempt(
      {.step = "fit", .item = "failed", .ending = protocol::Ending::failed, .reason = "Segmentation fault"});
  story.end(1h);
  const Snapshot snapshot = story.look();
  const std::string text = report_data(snapshot);
  CHECK(report_page(text, false).size() < 5'000'000);

  const Json data = Json::parse(text);
  CHECK(data["timeline"]["bars"].is_null());
  CHECK(data["timeline"]["rows"][0]["nodes"] == 5);
  CHECK(highest(data["timeline"]["rows"][0]["failures"]) == 1);
  CHECK(data["table"]["matching"] == kTasks + 3);
  const auto names = names_in(data["table"]);
  CHECK(names.size() < kTasks);
  for (const char* task : {"fit/largest", "fit/longest", "fit/failed"}) {
    CHECK(std::count(names.begin(), names.end(), task) == 1);
  }

  const auto found = [&](const TableQuery& query) {
    return names_in(Json::parse(table_data(snapshot, query)));
  };
  CHECK(found({.text = "X24999"}) == std::vector{"fit/" + long_name + "24999"});
  CHECK(found({.text = "segmentation"}) == found({.state = "failed"}));
  CHECK(found({.step = "other"}).empty());
}

TEST_CASE("the page's data is whole for a workflow with no run, no nodes or no tasks") {
  Story story({{.name = "fit"}});
  CHECK(page_data(story)["status"]["state"] == "not started");
  story.start({.at = 1h});
  CHECK(page_data(story)["timeline"]["rows"].size() == 1);
  story.end(1h);
  CHECK(page_data(story)["timeline"]["rows"].empty());
}
