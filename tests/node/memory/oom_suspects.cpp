#include "node/memory/oom_suspects.h"

#include <catch2/catch.hpp>

using namespace packrun;
using namespace packrun::node;

TEST_CASE("the suspects of an OOM kill are those that lost a process as large as the survivors") {
  constexpr SlotId kSteady{1}, kScript{2}, kLarge{3}, kOther{4};
  std::vector<SlotExits> slots{{kSteady, {.survivor = gib(1)}, mib(10)},
                               {kScript, {.gone = mib(2)}, mib(10)},
                               {kLarge, {.gone = mib(900)}, mib(10)}};
  const auto finds = [&](std::int64_t kills, const std::vector<SlotId>& expected, bool are_certain) {
    const OomSuspects found = find_oom_suspects(slots, kills);
    return found.slots == expected && found.are_certain == are_certain;
  };
  CHECK(finds(1, {kLarge}, true));

  SECTION("after a long gap, any process may have grown") {
    slots[1].growth = gib(8);
    CHECK(finds(1, {kScript, kLarge}, false));
  }
  SECTION("a SIGKILL that was seen clears the others, if it accounts for all kills") {
    slots.push_back({kOther, {.killed = gib(2)}});
    CHECK(finds(1, {kOther}, true));
    CHECK(finds(2, {kLarge, kOther}, false));
  }
  SECTION("the SIGKILL of a small process clears nobody") {
    slots.push_back({kOther, {.killed = mib(1)}});
    CHECK(finds(1, {kLarge, kOther}, false));
  }
  SECTION("if nothing fits, no loss is passed over") {
    slots.pop_back();
    CHECK(finds(1, {kScript}, false));
  }
}
