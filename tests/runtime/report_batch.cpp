#include "runtime/report_batch.h"

#include "support/catch.h"

namespace packrun::runtime {
namespace {

TEST_CASE("reports wait for each other only while their slot has work queued") {
  const Instant now{std::chrono::seconds(1)};
  const report::Ended done{.ending = protocol::Ending::done};
  ReportBatch batch;
  for (int attempt = 0; attempt < 8; ++attempt) batch.note(order::Start{});
  batch.add({report::Began{}, done}, now);
  CHECK(batch.take(now).empty());

  SECTION("and never long") { CHECK(batch.take(now + ReportBatch::kLongestHold).size() == 2); }
  SECTION("a failure leaves at once") {
    batch.add({report::Ended{.ending = protocol::Ending::failed}}, now);
    CHECK(batch.take(now).size() == 3);
  }
  SECTION("half the queue is gone") {
    batch.add({done, done}, now);
    CHECK(batch.take(now).empty());
    batch.add({done}, now);
    CHECK(batch.take(now).size() == 5);
  }
}

}  // namespace
}  // namespace packrun::runtime
