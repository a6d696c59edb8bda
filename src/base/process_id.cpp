#include "packrun/base/process_id.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "packrun/base/files.h"
#include "packrun/base/text.h"

namespace packrun {
namespace {

/// When the process started. Nothing for a zombie, or if /proc does not show it.
std::optional<std::uint64_t> start_ticks_of(std::int32_t pid) {
  const auto stat = read_file(fmt::format("/proc/{}/stat", pid));
  if (!stat) return std::nullopt;
  const auto fields = words(std::string_view(*stat).substr(stat->rfind(')') + 1));
  constexpr std::size_t kStartTime = 19;
  if (fields.size() <= kStartTime || fields[0] == "Z") return std::nullopt;
  return parse_integer(fields[kStartTime]);
}

}  // namespace

ProcessId own_process_id() {
  struct stat space {};
  (void)stat("/proc/self/ns/pid", &space);
  const std::string boot = read_file("/proc/sys/kernel/random/boot_id").value_or("");
  return {.host = host_name(),
          .boot_id = fmt::format("{}/{}", trim(boot), space.st_ino),
          .pid = getpid(),
          .start_ticks = start_ticks_of(getpid()).value_or(0)};
}

std::optional<bool> is_alive(const ProcessId& process) {
  const ProcessId self = own_process_id();
  if (process.host != self.host || process.boot_id != self.boot_id) return std::nullopt;
  if (const auto ticks = start_ticks_of(process.pid)) return *ticks == process.start_ticks;
  // /proc may hide another user's process, which then still refuses a signal.
  if (kill(process.pid, 0) != 0 && errno == EPERM) return std::nullopt;
  return false;
}

}  // namespace packrun
