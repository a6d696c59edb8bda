#include "view/analysis/efficiency.h"

#include "support/catch.h"
#include "view/history_builder.h"

using namespace packrun;
using namespace packrun::view;
using namespace packrun::view::testing;

TEST_CASE("what is advised covers what was seen, and reads back as it is printed") {
  const store::StepRecord record{.name = "work"};
  for (double scale = 1; scale < 1e9; scale *= 1.37) {
    CAPTURE(scale);
    StepUsage step{.record = &record, .done = {nullptr}, .busy_cpus = 1};
    step.peak.max = kib(4).scaled(scale);
    step.elapsed.p90 = from_seconds(scale / 1000);
    const StepSizing request = size_step(step);
    CHECK(parse_size(to_string(request.memory.value_or(Bytes{}))) > step.peak.max);
    CHECK(parse_duration(to_string(request.time.value_or(0s))) >= step.elapsed.p90);
  }
}
