#include "packrun/base/units.h"

#include "packrun/base/error.h"
#include "support/catch.h"

namespace packrun {
namespace {

using namespace std::chrono_literals;

template <class Parse>
std::string refusal(Parse parse, std::string_view text) {
  try {
    (void)parse(text);
  } catch (const UserError& error) {
    return error.what();
  }
  return "accepted";
}

TEST_CASE("sizes are binary, in any case, and rounded up") {
  for (const char* text : {"10G", "10g", "10GB", "10 GiB", " 10gib ", "10240M", "10.0G"}) {
    CAPTURE(text);
    CHECK(parse_size(text) == gib(10));
  }
  CHECK(parse_size("1.5G") == mib(1536));
  CHECK(parse_size(".5K") == Bytes{512});
  CHECK(parse_size("0.1B") == Bytes{1});
  CHECK(parse_size("2T") == gib(2048));
}

TEST_CASE("a size with no unit is refused with a suggestion, and so is any other text") {
  CHECK(refusal(parse_size, "32") == "error: the size '32' has no unit\n  fix: write \"32G\" or \"32M\"");
  for (const char* text : {"", "G", "-1G", "+1G", "1e3M", "1,5G", "1.2.3G", "1GBs", "1Gi", "1X", "nanG"}) {
    CAPTURE(text);
    CHECK(contains(refusal(parse_size, text), "is not a size"));
  }
  CHECK(contains(refusal(parse_size, "65P"), "too large"));
  CHECK(contains(refusal(parse_size, std::string(400, '9') + "K"), "too large"));
  CHECK(contains(refusal(parse_size, "\x1b[2J"), "'\\x1b[2J'"));
}

TEST_CASE("durations are read in units and in the schedulers' forms") {
  CHECK(parse_duration("90s") == 90s);
  CHECK(parse_duration("1h30m") == 90min);
  CHECK(parse_duration("1H 30 min") == 90min);
  CHECK(parse_duration("1.5h") == 90min);
  CHECK(parse_duration("250ms") == 250ms);
  CHECK(parse_duration("2d") == 48h);
  CHECK(parse_duration("48:00:01") == 48h + 1s);
  CHECK(parse_duration("0-02:00") == 2h);
  CHECK(parse_duration("1-12") == 36h);
  CHECK(parse_duration("1-00:01:02") == 24h + 62s);
}

TEST_CASE("durations that schedulers read differently are refused with a suggestion") {
  CHECK(contains(refusal(parse_duration, "30"), R"(write "30s", "30m" or "30h")"));
  CHECK(contains(refusal(parse_duration, "10:30"), R"(write "10h30m" or "10m30s")"));
  for (const char* text : {"", "h", "1h30", "-5s", "1w", "1:2:3:4", "1::3", "1-", "1-2-3", "1:-2:3"}) {
    CAPTURE(text);
    CHECK(contains(refusal(parse_duration, text), "is not a duration"));
  }
  CHECK(contains(refusal(parse_duration, "99999999999d"), "longer than a century"));
}

TEST_CASE("sizes and durations are shown briefly") {
  CHECK(to_string(Bytes{}) == "0B");
  CHECK(to_string(mib(512)) == "512M");
  CHECK(to_string(mib(16077)) == "15.7G");
  CHECK(to_string(gib(100)) == "100G");
  CHECK(to_string(mib(-1536)) == "-1.5G");
  CHECK(to_string(Duration{}) == "0s");
  CHECK(to_string(Duration(250ms)) == "250ms");
  CHECK(to_string(Duration(4240ms)) == "4.2s");
  CHECK(to_string(Duration(59'600ms)) == "1m");
  CHECK(to_string(Duration(200s)) == "3m20s");
  CHECK(to_string(Duration(26h)) == "1d2h");
  CHECK(to_string(Resources{4, gib(16), 1}) == "4 CPUs, 16G, 1 GPU");
  CHECK(to_string(Resources{1, mib(1), 0}) == "1 CPU, 1M");
}

TEST_CASE("what is shown can be read back, at every magnitude") {
  for (std::int64_t count = 1000; count < 3'000'000'000'000'000; count += count / 7) {
    CAPTURE(count);
    CHECK(parse_size(to_string(Bytes{count})) / Bytes{count} == Approx(1).epsilon(0.006));
    CHECK(to_seconds(parse_duration(to_string(Duration{count}))) ==
          Approx(to_seconds(Duration{count})).epsilon(0.051));
  }
}

TEST_CASE("a request fits only if every resource does") {
  constexpr Resources room{4, gib(8), 1};
  CHECK(room.fits_in(room));
  CHECK_FALSE(Resources{5, gib(1), 0}.fits_in(room));
  CHECK_FALSE(Resources{1, gib(9), 0}.fits_in(room));
  CHECK_FALSE(Resources{1, gib(1), 2}.fits_in(room));
}

}  // namespace
}  // namespace packrun
