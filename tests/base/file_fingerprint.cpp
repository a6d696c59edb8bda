#include "packrun/base/file_fingerprint.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>

#include "support/catch.h"
#include "support/temp_dir.h"

namespace packrun {
namespace {

void set_time(const std::string& path, time_t seconds, long nanoseconds = 0) {
  const std::array<timespec, 2> times{{{seconds, nanoseconds}, {seconds, nanoseconds}}};
  REQUIRE(utimensat(AT_FDCWD, path.c_str(), times.data(), 0) == 0);
}

FileFingerprint fingerprint(const FileSet& files, ReadDepth depth = ReadDepth::small_files) {
  return examine_files(files, depth).fingerprint;
}

TEST_CASE("a small file is known by its content, whatever its time") {
  const TempDir folder;
  const std::string file = folder.write("in", "0.1");
  set_time(file, 1000);
  const FileFingerprint before = fingerprint({file});
  set_time(file, 2000);
  CHECK(compare(before, fingerprint({file})) == FileChange::none);
  folder.write("in", "0.2");
  set_time(file, 1000);
  CHECK(compare(before, fingerprint({file})) == FileChange::content);
}

TEST_CASE("a large file is known by its time, and by its content if it had just been written") {
  const TempDir folder;
  const std::string file = folder.write("in", std::string(3 << 20, 'a'));
  set_time(file, 1000, 100);
  const FileFingerprint by_time = fingerprint({file});
  const FileFingerprint by_content = fingerprint({file}, ReadDepth::recent_files);
  CHECK(by_time.exact_content() == 0);

  set_time(file, 1000, 900);
  CHECK(compare(by_time, fingerprint({file})) == FileChange::time_fraction);
  CHECK(compare(by_content, fingerprint({file}, ReadDepth::all_files)) == FileChange::none);
  set_time(file, 1000);
  CHECK(compare(by_time, fingerprint({file})) == FileChange::none);
  set_time(file, 1001, 100);
  CHECK(compare(by_time, fingerprint({file})) == FileChange::time);

  folder.write("in", std::string((3 << 20) - 1, 'a') + 'b');
  set_time(file, 1000, 100);
  CHECK(compare(by_content, fingerprint({file}, ReadDepth::all_files)) == FileChange::content);
}

TEST_CASE("a folder counts without the outputs in it and their set-aside copies, wherever it is") {
  const TempDir folder;
  folder.write("data/deep/a", "123");
  std::filesystem::create_symlink("..", folder / "data/deep/loop");
  const FileFingerprint before = fingerprint({folder / "data"});
  std::filesystem::rename(folder / "data", folder / "moved");
  for (const char* name :
       {"deep/out", "deep/out.partial", "deep/out.old1.partial", "deep/.out.previous", "w.packrun/x"})
    folder.write(std::string("moved/") + name, "x");
  const FileSet files{folder / "moved", {}, {"deep/out"}};
  CHECK(compare(before, fingerprint(files)) == FileChange::none);
  folder.write("moved/deep/out2", "");
  CHECK(compare(before, fingerprint(files)) == FileChange::content);
}

TEST_CASE("a path that cannot be examined is neither missing nor unchanged") {
  const TempDir folder;
  const std::string file = folder.write("in", "");
  const FileFingerprint before = fingerprint({file});
  std::filesystem::remove(file);
  CHECK(compare(before, fingerprint({file})) == FileChange::content);
  std::filesystem::create_symlink("in", file);
  const FileState now = examine_files({file}, ReadDepth::small_files);
  CHECK(compare(before, now.fingerprint) == FileChange::cannot_examine);
  CHECK(now.error.starts_with(file + ": "));
}

}  // namespace
}  // namespace packrun
