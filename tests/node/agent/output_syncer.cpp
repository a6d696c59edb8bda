#include "node/agent/output_syncer.h"

#include <thread>

#include "support/catch.h"
#include "support/temp_dir.h"

using namespace packrun;
using namespace packrun::node;
using namespace std::chrono_literals;

TEST_CASE("an end is confirmed once its outputs and those of all earlier ends are synced", "[threads]") {
  const TempDir folder;
  OutputSyncer syncer;
  CHECK(syncer.confirm(2).count == 2);

  for (std::uint64_t end = 3; end <= 20; ++end) syncer.add(end, {folder.write(std::to_string(end), "x")});
  for (const Instant deadline = monotonic_now() + 60s; syncer.confirm(20).count < 20;) {
    if (monotonic_now() > deadline) FAIL("the outputs were never synced");
    std::this_thread::sleep_for(1ms);
  }
  CHECK(syncer.backlog() == 0);
  CHECK(syncer.confirm(10).count == 10);
}
