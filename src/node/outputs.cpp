#include "node/outputs.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <map>
#include <set>

#include "node/procfs.h"
#include "node/task_log.h"
#include "packrun/base/error.h"
#include "packrun/base/files.h"
#include "packrun/base/text.h"

namespace packrun::node {
namespace {

std::string cannot(std::string_view action, std::string_view path) {
  const std::string cause = describe_errno(errno);
  return fmt::format("cannot {} {}: {}", action, printable(path), cause);
}

/// What we may not read, and a file system without fsync, are no fault of the task.
bool sync_one(const std::string& path) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  return !file || fsync(file.get()) == 0 || (errno != EIO && errno != ENOSPC && errno != EDQUOT);
}

bool sync_tree(const std::string& path, const struct stat& status) {
  if (!S_ISDIR(status.st_mode)) return !S_ISREG(status.st_mode) || sync_one(path);
  for (const auto& name : names_in_folder(path)) {
    const std::string inner = resolve_path(path, name);
    struct stat inner_status {};
    if (lstat(inner.c_str(), &inner_status) == 0 && !sync_tree(inner, inner_status)) return false;
  }
  return sync_one(path);
}

/// A line that changes when the file does. Empty unless it is a regular file.
std::string stamp_of(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  const std::string_view name = std::string_view(path).substr(path.rfind('/') + 1);
  return fmt::format("{} {}.{:09} {}\n", status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec,
                     safe_file_name(name));
}

}  // namespace

std::string make_output_folders(const std::vector<std::string>& outputs) {
  for (const auto& output : outputs) {
    if (!make_folders(parent_folder(output))) return cannot("make the folder", parent_folder(output));
  }
  return {};
}

std::string secure_outputs(const std::vector<std::string>& outputs, const std::vector<std::string>& names) {
  std::set<std::string> folders;
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    struct stat status {};
    if (stat(outputs[index].c_str(), &status) != 0) {
      return errno == ENOENT ? fmt::format("its output {} is missing", printable(names[index]))
                             : cannot("find its output", names[index]);
    }
    if (!sync_tree(outputs[index], status)) return cannot("save its output", names[index]);
    folders.insert(parent_folder(outputs[index]));
  }
  for (const auto& folder : folders) {
    if (!sync_one(folder)) return cannot("save the folder", folder);
  }
  return {};
}

bool are_small_files(const std::vector<std::string>& outputs) {
  return std::all_of(outputs.begin(), outputs.end(), [](const std::string& output) {
    struct stat status {};
    return stat(output.c_str(), &status) == 0 && S_ISREG(status.st_mode) && status.st_size <= (1 << 20);
  });
}

std::vector<std::string> sync_together(const std::vector<std::vector<std::string>>& attempts) {
  std::vector<std::string> errors(attempts.size());
  std::map<std::string, std::vector<std::size_t>> attempts_by_folder;
  for (std::size_t index = 0; index < attempts.size(); ++index) {
    for (const std::string& file : attempts[index]) {
      if (!sync_one(file)) errors[index] = cannot("save its output", file);
      attempts_by_folder[parent_folder(file)].push_back(index);
    }
  }
  for (const auto& [folder, indexes] : attempts_by_folder) {
    if (sync_one(folder)) continue;
    const std::string error = cannot("save the folder", folder);
    for (const std::size_t index : indexes) errors[index] = error;
  }
  return errors;
}

std::string UnfinishedMarks::begin(const std::string& mark, const std::vector<std::string>& outputs) {
  std::erase_if(waiting_, [&](const Waiting& waiting) { return waiting.mark == mark; });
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
  waiting_.push_back({std::move(mark), monotonic_now() + kConfirmation});
}

void UnfinishedMarks::remove_due() {
  for (; !waiting_.empty() && due() <= monotonic_now(); waiting_.pop_front()) {
    const Instant signalled = board_.signalled_at;
    if (signalled == Instant{} || signalled > due()) unlink(waiting_.front().mark.c_str());
  }
}

}  // namespace packrun::node
