#include "node/keeper/memory/memory_files.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <filesystem>

#include "node/os/procfs.h"
#include "packrun/base/files.h"
#include "packrun/base/ranges.h"
#include "packrun/base/text.h"

namespace packrun::node {
namespace {

Bytes allocated(const struct stat& status) { return Bytes{512} * status.st_blocks; }

/// Visits the path and all beneath it that belong to this user.
template <class Visitor>
void visit_own(const std::string& path, const Visitor& visit) {
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0 || (status.st_uid != geteuid() && path != kShm)) return;
  visit(path, status);
  if (!S_ISDIR(status.st_mode)) return;
  for (const std::string& name : names_in_folder(path)) visit_own(resolve_path(path, name), visit);
}

Bytes size_of(const std::vector<std::string>& paths) {
  Bytes total;
  for (const std::string& path : paths) {
    visit_own(path, [&](const std::string&, const struct stat& status) {
      total += allocated(status) / static_cast<std::int64_t>(std::max<nlink_t>(status.st_nlink, 1));
    });
  }
  return total;
}

std::string real_path(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::weakly_canonical(path, ignored);
}

/// The files in /dev/shm that any process which can be read has open or mapped.
std::set<std::string> files_in_use() {
  std::set<std::string> paths;
  for (const pid_t pid : numbers_in_folder("/proc")) {
    for (const auto& files : {open_files(pid), mapped_files(pid)}) {
      for (const FileUse& file : files) {
        if (path_beneath(kShm, file.path)) paths.insert(file.path);
      }
    }
  }
  return paths;
}

}  // namespace

void MemoryFiles::begin() {
  new_files_.mark();
  files_.clear();
  disputed_.clear();
  mappings_.clear();
}

void MemoryFiles::set_scratch(const std::string& folder) {
  struct statfs system {};
  const bool is_in_memory = !folder.empty() && statfs(folder.c_str(), &system) == 0 &&
                            (system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC);
  scratch_ = is_in_memory ? real_path(folder) : "";
}

void MemoryFiles::claim(const std::string& path, bool may_be_own, std::vector<std::uint64_t>& claimed) {
  struct stat status {};
  if (path == kShm || lstat(path.c_str(), &status) != 0 || status.st_uid != geteuid() ||
      files_.contains(status.st_ino) || disputed_.contains(status.st_ino))
    return;
  const bool is_folder = S_ISDIR(status.st_mode);
  // A file that may be older is counted, but never removed.
  const NewFiles::Age age = new_files_.age_of(path);
  if (age == NewFiles::Age::older || (is_folder && age == NewFiles::Age::unknown)) return;
  files_[status.st_ino] = {path, is_folder, may_be_own && age == NewFiles::Age::newer};
  claimed.push_back(status.st_ino);
  claim(parent_folder(path), true, claimed);
}

FilesResult MemoryFiles::measure(const std::vector<pid_t>& processes,
                                 const std::vector<std::uint64_t>& disputed) {
  for (const std::uint64_t inode : disputed) {
    disputed_.insert(inode);
    const auto file = files_.find(inode);
    if (file == files_.end()) continue;
    file->second.is_own = false;
    if (file->second.is_folder) files_.erase(file);
  }

  FilesResult result;
  std::map<std::uint64_t, Bytes> unlinked;
  const auto note = [&](const FileUse& file) {
    const bool in_scratch = !scratch_.empty() && path_beneath(scratch_, file.path);
    if (!file.writes || !(in_scratch || path_beneath(kShm, file.path) || file.path.starts_with("/memfd:")))
      return;
    struct stat status {};
    if (file.is_deleted && stat(file.link.c_str(), &status) == 0) unlinked[status.st_ino] = allocated(status);
    if (!file.is_deleted && !in_scratch) claim(file.path, !file.appends(), result.claimed);
  };
  for (const pid_t pid : processes) {
    const std::vector<FileUse> mapped = mapped_files(pid);
    std::ranges::for_each(open_files(pid), note);
    std::ranges::for_each(mapped, note);
    mappings_.add(pid, mapped, result.mappings);
  }
  result.in_memory = size();
  for (const auto& [inode, bytes] : unlinked) result.in_memory += bytes;
  return result;
}

void MemoryFiles::locate() {
  std::map<std::uint64_t, Entry> moved;
  std::erase_if(files_, [&](const auto& file) {
    struct stat status {};
    const bool is_there = lstat(file.second.path.c_str(), &status) == 0 && status.st_ino == file.first;
    return !is_there && moved.insert(file).second;
  });
  if (moved.empty()) return;
  visit_own(kShm, [&](const std::string& path, const struct stat& status) {
    if (auto found = moved.extract(status.st_ino)) {
      found.mapped().path = path;
      files_.insert(std::move(found));
    }
  });
}

std::vector<std::string> MemoryFiles::outermost() const {
  std::set<std::string> known{scratch_};
  for (const auto& [inode, file] : files_) known.insert(file.path);
  std::vector<std::string> paths;
  for (const auto& [inode, file] : files_) {
    std::string folder = parent_folder(file.path);
    while (folder != kShm && !known.contains(folder)) folder = parent_folder(folder);
    if (folder == kShm) paths.push_back(file.path);
  }
  return paths;
}

Bytes MemoryFiles::size() {
  if (files_.empty() && scratch_.empty()) return {};
  locate();
  return size_of(outermost()) + size_of({scratch_});
}

Bytes MemoryFiles::remove_own(const std::vector<std::string>& kept) {
  locate();
  if (files_.empty()) return {};
  const std::set<std::string> in_use = files_in_use();
  const std::vector<std::string> real_kept = transformed(kept, real_path);
  // Inner paths come first.
  std::set<std::string, std::greater<>> paths;
  for (const auto& [inode, file] : files_) {
    const std::string& path = file.path;
    const auto holds = [&](const std::string& each) { return each == path || path_beneath(each, path); };
    if (file.is_own && !in_use.contains(path) && std::ranges::none_of(real_kept, holds)) paths.insert(path);
  }
  Bytes freed;
  for (const std::string& path : paths) {
    struct stat status {};
    if (lstat(path.c_str(), &status) == 0 && std::remove(path.c_str()) == 0) freed += allocated(status);
  }
  return freed;
}

std::string MemoryFiles::describe_left() {
  constexpr std::size_t kMostNamed = 5;
  locate();
  std::vector<std::string> paths = outermost();
  const Bytes total = size_of(paths);
  if (total < mib(1)) return {};
  if (const std::size_t count = paths.size(); count > kMostNamed) {
    paths.resize(kMostNamed);
    paths.push_back(fmt::format("and {} more", count - kMostNamed));
  }
  return fmt::format("left {} in the node's memory: {}", to_string(total), printable(join(paths, ", ")));
}

}  // namespace packrun::node
