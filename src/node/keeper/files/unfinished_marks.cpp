#include "node/keeper/files/unfinished_marks.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>

#include "node/os/output_files.h"
#include "packrun/base/files.h"

namespace packrun::node {
namespace {

/// A line with a file's size, time and name. It is empty unless the path is a regular file.
std::string stamp_of(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  const std::string_view name = std::string_view(path).substr(path.rfind('/') + 1);
  return fmt::format("{} {}.{:09} {}\n", status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec,
                     safe_file_name(name));
}

}  // namespace

std::string UnfinishedMarks::begin(const std::string& mark, const std::vector<std::string>& outputs) {
  std::erase_if(waiting_, [&](const PendingRemoval& waiting) { return waiting.mark == mark; });
  Fd file = open_beneath_new_folders(mark, O_WRONLY | O_CREAT | O_EXCL);
  if (!file && errno != EEXIST) return cannot("write", mark);
  const auto before = file ? std::nullopt : read_file(mark);

  std::string stamps;
  for (const auto& output : outputs) {
    const std::string stamp = stamp_of(output);
    if (stamp.empty() || !before || ("\n" + *before).find("\n" + stamp) != std::string::npos) {
      stamps += stamp;
    } else if (std::rename(output.c_str(), (output + ".partial").c_str()) != 0) {
      return cannot("set aside the half-written", output);
    }
  }
  if (before == stamps) return {};
  if (!file) file = open_beneath_new_folders(mark, O_WRONLY | O_CREAT | O_TRUNC);
  return file && write_all(file.get(), stamps) && file.close() ? "" : cannot("write", mark);
}

void UnfinishedMarks::succeed(std::string mark) {
  waiting_.push_back({std::move(mark), monotonic_now() + kConfirmationDelay});
}

void UnfinishedMarks::remove_due() {
  for (; !waiting_.empty() && due() <= monotonic_now(); waiting_.pop_front()) {
    const Instant signalled = shared_.signalled_at;
    if (signalled == Instant{} || signalled > due()) unlink(waiting_.front().mark.c_str());
  }
}

}  // namespace packrun::node
