#include "packrun/base/process_id.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "packrun/base/files.h"
#include "packrun/base/text.h"
#include "support/catch.h"
#include "support/temp_dir.h"

namespace packrun {
namespace {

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
