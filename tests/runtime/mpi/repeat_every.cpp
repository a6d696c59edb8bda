#include "runtime/mpi/rank_tree.h"

#include <future>

#include "support/catch.h"

namespace packrun::runtime {
namespace {

TEST_CASE("a timer repeats its action", "[threads]") {
  std::promise<void> third_call;
  const auto called = third_call.get_future();
  const std::jthread timer = repeat_every(std::chrono::milliseconds(1), [&third_call, calls = 0]() mutable {
    if (++calls == 3) third_call.set_value();
  });
  CHECK(called.wait_for(std::chrono::minutes(1)) == std::future_status::ready);
}

TEST_CASE("a timer that is destroyed early never acts, and does not wait for its interval", "[threads]") {
  bool acted = false;
  {
    const std::jthread timer = repeat_every(std::chrono::hours(1), [&] { acted = true; });
  }
  CHECK_FALSE(acted);
}

}  // namespace
}  // namespace packrun::runtime
