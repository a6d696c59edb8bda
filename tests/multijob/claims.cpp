#include "packrun/multijob/claims.h"

#include "support/catch.h"
#include "support/memory_disk.h"

namespace packrun::multijob {
namespace {

constexpr RunId kFirstRun{1};
constexpr RunId kSecondRun{2};

Claim entry_by(RunId author, Claim::Kind kind, std::vector<std::string> items = {}) {
  return {.kind = kind, .author = author, .member = {.run = author}, .tasks = {{"work", std::move(items)}}};
}

TEST_CASE("of two runs that want the same number one wins, though it cannot yet see the other") {
  store::MemoryFileSystem files;
  files.set_delay(std::chrono::seconds{5});
  const auto here = files.mount("a");
  const auto there = files.mount("b");

  CHECK(ClaimLog(*here).append(1, entry_by(kFirstRun, Claim::Kind::create)));
  CHECK(ClaimLog(*there).read_current().entries.empty());
  CHECK_FALSE(ClaimLog(*there).append(1, entry_by(kSecondRun, Claim::Kind::create)));

  files.set_time(Instant{std::chrono::seconds{6}});
  const ClaimLog::Excerpt page = ClaimLog(*there).read_current();
  REQUIRE(page.entries.size() == 1);
  CHECK(page.entries[0].author == kFirstRun);
}

TEST_CASE("the claim log is read from its latest `create`, past a damaged entry") {
  const auto disk = store::MemoryFileSystem().mount();
  const ClaimLog claims(*disk);
  claims.append(1, entry_by(kFirstRun, Claim::Kind::create));
  claims.append(2, entry_by(kFirstRun, Claim::Kind::leave));
  claims.append(3, entry_by(kSecondRun, Claim::Kind::create));
  disk->create("claims/00000004")->append("not a claim");
  CHECK(claims.read_current().damaged);
  claims.append(5, entry_by(kFirstRun, Claim::Kind::join));

  const ClaimLog::Excerpt page = claims.read_current();
  CHECK(page.after == 2);
  CHECK_FALSE(page.damaged);
  REQUIRE(page.entries.size() == 3);
  CHECK(page.entries[0].author == kSecondRun);
  CHECK(page.entries[1].kind == Claim::Kind::stay);
}

TEST_CASE("a run that is evicted frees what it holds, and not what it passed on") {
  ClaimTable table;
  table.apply(entry_by(kFirstRun, Claim::Kind::create));
  table.apply(entry_by(kSecondRun, Claim::Kind::join));
  CHECK(table.sole_holder() == kFirstRun);

  Claim share = entry_by(kFirstRun, Claim::Kind::share, {"a", "b"});
  share.counters = {3};
  table.apply(share);
  CHECK_FALSE(table.sole_holder());
  CHECK(table.counter_held_by_others(0, kSecondRun) == 3);
  table.apply(entry_by(kFirstRun, Claim::Kind::release, {"b"}));
  table.apply(entry_by(kSecondRun, Claim::Kind::take, {"b"}));

  const std::vector<TaskNames> freed =
      table.apply({.kind = Claim::Kind::evict, .author = kSecondRun, .member = {.run = kFirstRun}});
  REQUIRE(freed.size() == 1);
  CHECK(freed[0].items == std::vector<std::string>{"a"});
  CHECK_FALSE(table.holder("work", "a"));
  CHECK(table.holder("work", "b") == kSecondRun);
  CHECK(table.generation() == 12);

  // Whatever an evicted run still writes counts for nothing.
  table.apply(entry_by(kFirstRun, Claim::Kind::take, {"a"}));
  CHECK_FALSE(table.holder("work", "a"));
}

}  // namespace
}  // namespace packrun::multijob
