#include "packrun/base/files.h"

#include <fcntl.h>

#include <cerrno>
#include <filesystem>
#include <set>

#include "packrun/base/owned.h"
#include "packrun/base/text.h"
#include "support/catch.h"
#include "support/temp_dir.h"

namespace packrun {
namespace {

TEST_CASE("a file comes back whole, and a failure leaves its cause in errno") {
  const TempDir folder;
  const std::string content = std::string(100'000, '\0') + "end";
  REQUIRE(make_folders(folder / "a/b/"));
  CHECK(make_folders(folder / "a/b"));
  Fd file(open((folder / "a/b/file").c_str(), O_WRONLY | O_CREAT, 0600));
  CHECK(write_all(file.get(), content));
  CHECK(file.close());
  CHECK((read_file(folder / "a/b/file") == content));

  CHECK((!read_file(folder / "absent") && errno == ENOENT));
  CHECK((!read_file(folder / "a") && errno == EISDIR));
  CHECK((!make_folders(folder / "a/b/file/c") && errno == ENOTDIR));
  const Fd full(open("/dev/full", O_WRONLY));
  CHECK((!write_all(full.get(), "x") && errno == ENOSPC));
}

TEST_CASE("paths are joined and cut as text") {
  CHECK(resolve_path("/study", "out/a") == "/study/out/a");
  CHECK(resolve_path("/", "a") == "/a");
  CHECK(resolve_path("/study", "/data") == "/data");
  CHECK(resolve_path("", "a") == "a");
  CHECK(parent_folder("a/b//") == "a");
  CHECK(parent_folder("/a") == "/");
  CHECK(parent_folder("/") == "/");
  CHECK(parent_folder("a") == ".");
}

TEST_CASE("every id has a harmless file name of its own") {
  CHECK(safe_file_name("sub-01_T2w.nii,3") == "sub-01_T2w.nii,3");
  CHECK(safe_file_name("脊髄") == "脊髄");
  CHECK(safe_file_name("sub-01/ses-a") == "sub-01%2Fses-a");

  std::string wide = "x";
  while (wide.size() < 300) wide += "脊";
  const std::vector<std::string> ids{"",
                                     ".",
                                     "..",
                                     "../a",
                                     "-rf",
                                     "a/b",
                                     "a%2Fb",
                                     "a\n",
                                     "\xff",
                                     wide,
                                     wide + "a",
                                     wide + "b",
                                     std::string(180, 'x'),
                                     std::string(181, 'x'),
                                     std::string(300, '/')};
  std::set<std::string> names;
  for (const auto& id : ids) {
    const std::string name = safe_file_name(id);
    CAPTURE(name);
    CHECK(name.size() <= 200);
    CHECK(name.find_first_not_of(".-") == 0);
    CHECK_FALSE(contains(name, "/"));
    CHECK(printable(name) == name);
    names.insert(name);
  }
  CHECK(names.size() == ids.size());
}

}  // namespace
}  // namespace packrun
