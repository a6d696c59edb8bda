#include "runtime/launch/launch_protocol.h"

#include "support/catch.h"

namespace packrun::runtime {
namespace {

TEST_CASE("arguments pass a launcher unharmed, also those that it would take for its own") {
  const std::vector<std::string> typed{"nodes", "--", "echo", ":", "", "--mca", "%d", "a b"};
  std::vector<std::string> words = with_token({"token", 3, "ib0"}, typed);
  for (const auto& word : words) CHECK((!word.empty() && word != ":" && word != "--mca"));
  const LaunchToken token = take_token(words).value();
  CHECK(words == typed);
  CHECK(token.nodes == 3);
  CHECK(token.interface == "ib0");
  CHECK_FALSE(take_token(words));
}

TEST_CASE("the supervisor finds its lines behind a launcher's label, and no others") {
  const LaunchToken token{"token", 1, ""};
  const LaunchStatus status =
      parse_status(token, "0: " + to_line(token, {LaunchStatus::Kind::exited, "75"})).value();
  CHECK(status.kind == LaunchStatus::Kind::exited);
  CHECK(status.text == "75");
  CHECK_FALSE(parse_status(token, to_line({"other", 1, ""}, {LaunchStatus::Kind::started})));
}

}  // namespace
}  // namespace packrun::runtime
