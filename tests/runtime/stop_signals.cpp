#include "runtime/stop_signals.h"

#include "support/catch.h"

namespace packrun::runtime {
namespace {

TEST_CASE("one stop signal that arrives by every path at once counts once") {
  for (const auto path :
       {SignalPath::direct, SignalPath::supervisor, SignalPath::sleeper, SignalPath::sleeper}) {
    note_stop_signal(SIGINT, path);
  }
  CHECK(take_stop_signals() == std::vector{SIGINT});
  CHECK(take_stop_signals().empty());
  note_stop_signal(SIGINT, SignalPath::supervisor);
  CHECK(take_stop_signals() == std::vector{SIGINT});
}

}  // namespace
}  // namespace packrun::runtime
