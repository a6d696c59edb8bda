#include "packrun/base/files.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <filesystem>
#include <set>

#include "packrun/base/owned.h"
#include "packrun/base/process_id.h"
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

TEST_CASE("a handle is closed once, by its last owner") {
  const auto is_open = [](int fd) { return fcntl(fd, F_GETFD) != -1; };
  Fd first(open("/dev/null", O_RDONLY));
  Fd second(open("/dev/null", O_RDONLY));
  const int replaced = first.get();
  const int moved = second.get();
  first = std::move(second);
  CHECK_FALSE(is_open(replaced));
  CHECK(is_open(moved));
  { const Fd last(std::move(first)); }
  CHECK_FALSE(is_open(moved));
}

TEST_CASE("a process is known to be alive or dead only on its own machine") {
  const ProcessId self = own_process_id();
  CHECK(is_alive(self) == true);
  ProcessId earlier_holder_of_the_pid = self;
  --earlier_holder_of_the_pid.start_ticks;
  CHECK(is_alive(earlier_holder_of_the_pid) == false);
  ProcessId elsewhere = self;
  elsewhere.boot_id += "0";
  CHECK_FALSE(is_alive(elsewhere).has_value());
}

TEST_CASE("a killed process is dead even before it is reaped") {
  const TempDir folder;
  const pid_t pid = fork();
  if (pid == 0) {
    folder.write("ticks", std::to_string(own_process_id().start_ticks));
    (void)raise(SIGSTOP);
    _exit(0);
  }
  siginfo_t change{};
  REQUIRE(waitid(P_PID, pid, &change, WSTOPPED) == 0);
  ProcessId child = own_process_id();
  child.pid = pid;
  child.start_ticks = parse_integer(read_file(folder / "ticks").value_or("")).value_or(0);
  CHECK(is_alive(child) == true);

  kill(pid, SIGKILL);
  REQUIRE(waitid(P_PID, pid, &change, WEXITED | WNOWAIT) == 0);
  CHECK(is_alive(child) == false);
  REQUIRE(waitpid(pid, nullptr, 0) == pid);
  CHECK(is_alive(child) == false);
}

}  // namespace
}  // namespace packrun
