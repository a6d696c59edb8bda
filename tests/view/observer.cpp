#include "packrun/view/observer.h"

#include "support/catch.h"
#include "view/history_builder.h"

using namespace packrun;
using namespace packrun::view;
using namespace packrun::view::testing;

TEST_CASE("an observer tells a live run from a dead one") {
  HistoryBuilder builder({{.name = "segment"}});
  const auto is_live = [&](const TestRun& settings) {
    builder.start(settings);
    builder.flush();
    return static_cast<bool>(Observer(builder.folder().path(), "", false).snapshot().live.back());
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
  HistoryBuilder builder({{.name = "segment"}});
  Observer observer(builder.folder().path(), "", false);
  CHECK_FALSE(observer.snapshot().is_active());
  builder.start({.process = own_process_id()});
  builder.flush();
  CHECK(observer.snapshot().is_active());
  builder.end(1s);
  builder.flush();
  CHECK_FALSE(observer.snapshot().is_active());

  std::filesystem::remove_all(builder.folder().path());
  CHECK(observer.snapshot().history.runs.empty());
}
