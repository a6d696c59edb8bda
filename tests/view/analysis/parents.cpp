#include "view/analysis/explanation.h"

#include "support/catch.h"
#include "view/history_builder.h"

using namespace packrun;
using namespace packrun::view;
using namespace packrun::view::testing;

TEST_CASE("parents are found in products, though ids hold commas") {
  HistoryBuilder builder({{.name = "prepare", .each = {"subject"}},
                          {.name = "fit", .each = {"subject", "seed"}, .after = {"prepare"}},
                          {.name = "by_seed", .each = {"seed"}, .after = {"fit"}}});
  builder.start();
  builder.mark("prepare", {"Doe, J", "Doe"});
  builder.mark("fit", {"Doe, J,1", "Doe, J,11", "Doe,1", "Doe,11"});
  builder.mark("by_seed", {"1", "11"});
  CHECK(blockers(builder.snapshot(), "fit/Doe, J,11") == std::vector<std::string>{"prepare/Doe, J"});
  CHECK(blockers(builder.snapshot(), "by_seed/1") == std::vector<std::string>{"fit/Doe, J,1", "fit/Doe,1"});
}

TEST_CASE("parents are found across sets that are read per item") {
  HistoryBuilder builder({{.name = "split", .each = {"sample"}},
                          {.name = "align", .each = {"piece"}, .after = {"split"}},
                          {.name = "merge", .each = {"sample"}, .after = {"align"}}},
                         {{"piece", "sample"}});
  builder.start();
  for (const char* step : {"split", "merge"}) builder.mark(step, {"x/a", "x/ab"});
  builder.mark("align", {"x/a/1", "x/a/2", "x/ab/1"});
  CHECK(blockers(builder.snapshot(), "align/x/ab/1") == std::vector<std::string>{"split/x/ab"});
  CHECK(blockers(builder.snapshot(), "merge/x/a") == std::vector<std::string>{"align/x/a/1", "align/x/a/2"});
}

TEST_CASE("a task whose parents are not listed yet waits for what their set waits for") {
  HistoryBuilder builder(
      {{.name = "split", .each = {"sample"}},
       {.name = "align", .each = {"piece"}, .after = {"split", "items.piece"}},
       {.name = "merge", .each = {"sample"}, .after = {"align", "items.piece"}},
       {.name = "summary", .after = {"align", "items.piece"}},
       {.name = "items.piece", .is_expansion = true, .each = {"sample"}, .after = {"split"}}},
      {{"piece", "sample"}});
  builder.start();
  for (const char* step : {"split", "merge"}) builder.mark(step, {"a", "b"});
  builder.mark("summary", {""});
  builder.mark("align", {"b/1"});
  CHECK(blockers(builder.snapshot(), "merge/a") == std::vector<std::string>{"split/a"});
  CHECK(blockers(builder.snapshot(), "align/b/1") == std::vector<std::string>{"split/b"});
  CHECK(blockers(builder.snapshot(), "summary") ==
        std::vector<std::string>{"split/a", "split/b", "align/b/1"});
}
