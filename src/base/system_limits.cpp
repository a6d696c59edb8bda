#include "packrun/base/system_limits.h"

#include <fmt/core.h>
#include <sys/resource.h>

#include <cerrno>

namespace packrun {
namespace {

auto resource_of(SystemLimit limit) { return limit == SystemLimit::processes ? RLIMIT_NPROC : RLIMIT_NOFILE; }

}  // namespace

std::optional<std::int64_t> soft_limit(SystemLimit limit) {
  rlimit values{};
  if (getrlimit(resource_of(limit), &values) != 0 || values.rlim_cur == RLIM_INFINITY) return std::nullopt;
  return static_cast<std::int64_t>(values.rlim_cur);
}

void raise_soft_limit(SystemLimit limit) {
  rlimit values{};
  if (getrlimit(resource_of(limit), &values) != 0) return;
  values.rlim_cur = values.rlim_max;
  setrlimit(resource_of(limit), &values);
}

std::optional<std::string> describe_limit(int error) {
  if (error == EAGAIN) {
    const auto most = soft_limit(SystemLimit::processes);
    return fmt::format(
        "no more processes or threads can be started (`ulimit -u` is {}; a cgroup's `pids.max` may be lower)",
        most ? std::to_string(*most) : "unlimited");
  }
  if (error == EMFILE)
    return fmt::format("no more files can be opened (`ulimit -n` is {})",
                       soft_limit(SystemLimit::open_files).value_or(0));
  if (error == ENFILE) return "no more files can be opened (`fs.file-max` is reached)";
  return std::nullopt;
}

}  // namespace packrun
