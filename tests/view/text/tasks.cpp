#include <nlohmann/json.hpp>

#include "packrun/view/report.h"
#include "packrun/view/text.h"
#include "support/catch.h"
#include "view/history_builder.h"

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

}  // namespace

TEST_CASE("tasks gives the same figures as JSON, CSV and text, and keeps ids as text") {
  HistoryBuilder builder({{.name = "fit"}});
  CHECK(Json::parse(tasks(builder.snapshot(), TableFormat::json)) == Json::array());
  record_three_tasks(builder);

  Json rows = Json::parse(tasks(builder.snapshot(), TableFormat::json));
  REQUIRE(rows.size() == 3);
  rows[0].erase("started");
  CHECK(rows[0] == Json::parse(R"({"task": "fit/007", "step": "fit", "item": "007", "state": "done",
      "attempts": 1, "node": "n1", "gpus": ["0", "1"], "memory_budget": 1073741824, "peak_memory": 104857600,
      "seconds": 1.5, "exit_code": 0, "cpus": 1, "cpu_seconds": 1.5, "gpu_memory_budget": null,
      "peak_gpu_memory": 3221225472, "job": "41", "reason": ""})"));
  CHECK(rows[2]["node"].is_null());
  CHECK(Json::parse(tasks(builder.snapshot(), TableFormat::json, true)) == Json::array({rows[1]}));

  CHECK(tasks(builder.snapshot(), TableFormat::csv) ==
        "task,step,item,state,attempts,node,gpus,memory_budget,peak_memory,seconds,exit_code,reason,"
        "gpu_memory_budget,peak_gpu_memory\n"
        "fit/007,fit,007,done,1,n1,\"0,1\",1073741824,104857600,1.500000,0,,,3221225472\n"
        "fit/7,fit,7,failed,1,n1,,1073741824,104857600,1.000000,1,exit status 1,,\n"
        "fit/NA,fit,NA,pending,0,,,,,,,,,\n");
  CHECK(tasks(builder.snapshot(), TableFormat::text) ==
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
  HistoryBuilder builder({{.name = "fit"}});
  builder.start({.job = hostile, .nodes = {node(hostile, 1, gib(1))}, .shape = hostile});
  builder.attempt({.step = "fit",
                   .item = hostile,
                   .ending = protocol::Ending::failed,
                   .reason = hostile,
                   .log = hostile});
  const Snapshot snapshot = builder.snapshot();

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
