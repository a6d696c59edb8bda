#include "node/keeper/process/process_count.h"

#include <unistd.h>

#include "node/hardware/cgroup.h"
#include "node/os/procfs.h"
#include "packrun/base/system_limits.h"
#include "packrun/base/text.h"

namespace packrun::node {
namespace {

/// /proc/loadavg has it as in `2/301`.
std::int64_t threads_on_machine() {
  const std::string load = read_or_empty("/proc", "loadavg");
  return parse_integer(split(split(load, '/').back(), ' ').front()).value_or(0);
}

std::int64_t threads_of_user() {
  std::int64_t count = 0;
  for (const pid_t pid : numbers_in_folder("/proc")) {
    ProcFile file(pid, "status");
    const std::string_view status = file.read().value_or("");
    if (number_field(status, "Uid:") == getuid()) count += number_field(status, "Threads:").value_or(0);
  }
  return count;
}

}  // namespace

bool process_limit_is_in_reach() {
  // The task's own threads are gone by now.
  const std::int64_t reach = 2 * threads_on_machine() + 4096;
  return soft_limit(SystemLimit::processes).value_or(reach + 1) <= reach ||
         find_pids_limit("/").value_or(reach + 1) <= reach;
}

bool process_limit_is_near() {
  const auto limit = soft_limit(SystemLimit::processes);
  if (!limit || getuid() == 0) return false;
  const std::int64_t near = *limit / 2;
  return threads_on_machine() >= near && threads_of_user() >= near;
}

}  // namespace packrun::node
