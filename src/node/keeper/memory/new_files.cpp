#include "node/keeper/memory/new_files.h"

#include <fcntl.h>
#include <linux/stat.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "node/os/procfs.h"
#include "packrun/base/files.h"

namespace packrun::node {
namespace {

template <class Time>
WallTime as_wall_time(const Time& time) {
  return WallTime(std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec / 1000));
}

std::optional<WallTime> birth_of(const std::string& path) {
  struct statx status {};
  if (syscall(SYS_statx, AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW, STATX_BTIME, &status) != 0 ||
      (status.stx_mask & STATX_BTIME) == 0)
    return std::nullopt;
  return as_wall_time(status.stx_btime);
}

struct stat status_of(const std::string& path) {
  struct stat status {};
  lstat(path.c_str(), &status);
  return status;
}

}  // namespace

NewFiles::NewFiles(const std::string& folder) : NewFiles(folder, birth_of(folder).has_value()) {}

void NewFiles::mark() {
  // The kernel dates files by this clock.
  timespec now{};
  clock_gettime(CLOCK_REALTIME_COARSE, &now);
  marked_ = as_wall_time(now);
  if (has_birth_times_ || as_wall_time(status_of(folder_).st_mtim) < listed_) return;
  listed_ = marked_;
  old_inodes_.clear();
  for (const std::string& name : names_in_folder(folder_))
    old_inodes_.insert(status_of(resolve_path(folder_, name)).st_ino);
}

NewFiles::Age NewFiles::age_of(const std::string& path) const {
  if (has_birth_times_) return birth_of(path) >= marked_ ? Age::newer : Age::older;
  const std::string_view inner = path_beneath(folder_, path).value_or("");
  const std::string top = resolve_path(folder_, inner.substr(0, inner.find('/')));
  const struct stat status = status_of(path);
  if (as_wall_time(status.st_ctim) < marked_ || old_inodes_.contains(status.st_ino)) return Age::older;
  return old_inodes_.contains(status_of(top).st_ino) ? Age::unknown : Age::newer;
}

}  // namespace packrun::node
