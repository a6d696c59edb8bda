#include "packrun/view/snapshot.h"

#include "support/catch.h"
#include "view/history_builder.h"

using namespace packrun;
using namespace packrun::view;
using namespace packrun::view::testing;

namespace {

std::string refusal(const Snapshot& snapshot, std::string_view task) {
  try {
    return "found " + find_task(snapshot, task).name();
  } catch (const UserError& error) {
    return error.what();
  }
}

}  // namespace

TEST_CASE("a wrong task name gets a suggestion") {
  HistoryBuilder builder({store::StepRecord{.name = "denoise", .each = {"subject"}}});
  CHECK(contains(refusal(builder.snapshot(), "denoise/a"), "has not run yet"));
  builder.start();
  builder.mark("denoise", {"sub-01"});
  CHECK(contains(refusal(builder.snapshot(), "denoize/sub-01"), "did you mean `denoise/sub-01`?"));
  CHECK(contains(refusal(builder.snapshot(), "denoise/sub01"), "did you mean `denoise/sub-01`?"));
  CHECK(contains(refusal(builder.snapshot(), "denoise"), "is a step, not a task"));
  CHECK(is_harmless(refusal(builder.snapshot(), kHostile)));
}
