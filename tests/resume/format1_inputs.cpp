#include "resume/format1_inputs.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>

#include "support/catch.h"
#include "support/temp_dir.h"

using namespace packrun;
using namespace packrun::resume;
using store::InputFingerprint;

namespace {

void set_file_time(const std::string& path, time_t seconds, long nanoseconds = 0) {
  const std::array<timespec, 2> times{{{seconds, nanoseconds}, {seconds, nanoseconds}}};
  REQUIRE(utimensat(AT_FDCWD, path.c_str(), times.data(), 0) == 0);
}

InputFingerprint fingerprint_of(const std::string& input, const std::vector<std::string>& outputs = {}) {
  return fingerprint_inputs({input}, outputs, ReadContents::yes);
}

}  // namespace

TEST_CASE("an input changes by whole seconds, and a small one only with its content") {
  const TempDir folder;
  for (const std::size_t size : {std::size_t{10}, std::size_t{1} << 20U}) {
    const std::string file = folder.write("in", std::string(size, 'a'));
    set_file_time(file, 1000);
    const InputFingerprint before = fingerprint_of(file);
    CHECK(before.size == Bytes{static_cast<std::int64_t>(size)});
    set_file_time(file, 1000, 900'000'000);
    CHECK(fingerprint_of(file) == before);
    set_file_time(file, 2000);
    CHECK(fingerprint_of(file).times != before.times);
    CHECK((fingerprint_of(file).contents == before.contents) == (size == 10));
    CHECK(fingerprint_of(folder.write("in", std::string(size, 'b'))).contents != before.contents);
  }
}

TEST_CASE("a folder counts by the files beneath it, following links, wherever it is moved") {
  const TempDir folder;
  folder.write("data/deep/a", "123");
  std::filesystem::create_symlink(folder.write("annex/b", "45"), folder / "data/b");
  std::filesystem::create_symlink("..", folder / "data/deep/loop");
  const InputFingerprint before = fingerprint_of(folder / "data");
  CHECK(before.size == Bytes{5});

  std::filesystem::rename(folder / "data", folder / "moved");
  folder.write("moved/study.packrun/checkpoint.h5", "x");
  const std::string output = folder.write("moved/result", "x");
  CHECK(fingerprint_of(folder / "moved", {output}) == before);

  folder.write("annex/b", "46");
  CHECK(fingerprint_of(folder / "moved", {output}).contents != before.contents);
}

TEST_CASE("an input that appears has changed, even if it is empty") {
  const TempDir folder;
  const InputFingerprint missing = fingerprint_of(folder / "in");
  CHECK(fingerprint_of(folder.write("in", "")).contents != missing.contents);
}
