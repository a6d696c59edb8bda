#include "packrun/store/numbered_log.h"

#include "packrun/base/error.h"
#include "support/catch.h"
#include "support/memory_disk.h"

namespace packrun::store {
namespace {

TEST_CASE("one writer wins each number, and reading stops at a torn entry") {
  const auto disk = MemoryFileSystem().mount();
  const NumberedLog log(*disk, "log", 2, ".x");
  CHECK(log.append(1, checksummed_entry("packrunT", 1, "first")));
  CHECK_FALSE(log.append(1, "late"));
  CHECK(disk->list("") == std::vector<std::string>{"log"});
  const auto accept = [](std::uint64_t number, const std::string& bytes) {
    return entry_body("packrunT", number, bytes, "file").value_or(EntryBody{}).bytes == "first";
  };
  CHECK_FALSE(log.read_after(0, accept));
  log.append(2, checksummed_entry("packrunT", 1, "first"));  // Valid only as entry 1.
  CHECK(log.read_after(0, accept));
  CHECK(disk->list("log") == std::vector<std::string>{"01.x", "02.x"});
  CHECK(log.numbers() == std::vector<std::uint64_t>{1, 2});
}

TEST_CASE("an append that fails anywhere leaves a whole entry or none") {
  for (int step = 1; step <= 7; ++step) {
    const auto disk = MemoryFileSystem().mount();
    const NumberedLog log(*disk, "log", 1);
    disk->fail_at_operation(step);
    CHECK_THROWS_AS(log.append(1, "whole"), SaveError);
    CHECK(log.read(1).value_or("whole") == "whole");
  }
}

}  // namespace
}  // namespace packrun::store
