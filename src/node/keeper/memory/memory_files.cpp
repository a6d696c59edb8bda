#include "node/keeper/memory/memory_files.h"

#include <fcntl.h>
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

std::string list_some(std::vector<std::string> paths) {
  constexpr std::size_t kMostNamed = 5;
  if (const std::size_t count = paths.size(); count > kMostNamed) {
    paths.resize(kMostNamed);
    paths.push_back(fmt::format("and {} more", count - kMostNamed));
  }
  return printable(join(paths, ", "));
}

std::string real_path(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::weakly_canonical(path, ignored);
}

enum class Writing : std::uint8_t { no, perhaps, surely };

/// Programs such as SQLite open a file for writing even when they only read it.
Writing is_writing(pid_t pid, const FileUse& file) {
  struct stat status {};
  if (lstat(file.path.c_str(), &status) != 0) return Writing::no;
  const auto is_most_of_it = [&](Bytes amount) {
    return status.st_blocks > 0 && amount >= allocated(status) / 2;
  };
  if (file.link.empty())
    return is_most_of_it(size_field(ProcFile(pid, "status").read().value_or(""), "RssShmem:"))
               ? Writing::surely
               : Writing::no;
  const auto [flags, position] = file.descriptor();
  const bool appends = (flags & O_APPEND) != 0;
  if ((flags & O_ACCMODE) == O_WRONLY && !appends) return Writing::surely;
  if (!is_most_of_it(Bytes{number_field(ProcFile(pid, "io").read().value_or(""), "wchar:").value_or(0)}))
    return Writing::no;
  return position > 0 && !appends ? Writing::surely : Writing::perhaps;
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
  mappings_ = {};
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
  if (age == NewFiles::Age::older) return;
  // All in a folder counts only if it is private, as `mktemp -d` makes it.
  if (is_folder && (age == NewFiles::Age::unknown || (status.st_mode & ACCESSPERMS) != S_IRWXU))
    return claim(parent_folder(path), true, claimed);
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
  std::vector<FileUse> mapped_in_shm;
  for (const pid_t pid : processes) {
    std::vector<FileUse> files = mapped_files(pid);
    mappings_.add(pid, files);
    std::ranges::move(open_files(pid), std::back_inserter(files));
    for (const FileUse& file : files) {
      const bool in_scratch = !scratch_.empty() && path_beneath(scratch_, file.path);
      const bool in_shm = !in_scratch && path_beneath(kShm, file.path);
      // Shared memory that has no name shows as a deleted file.
      if (file.is_deleted || in_scratch) result.own_mapped += file.mapped;
      if (in_shm && !file.is_deleted) mapped_in_shm.push_back(file);
      if (!file.writes || !(in_scratch || in_shm || file.path.starts_with("/memfd:"))) continue;
      struct stat status {};
      if (file.is_deleted && stat(file.link.c_str(), &status) == 0)
        unlinked[status.st_ino] = allocated(status);
      const Writing writing = in_shm && !file.is_deleted ? is_writing(pid, file) : Writing::no;
      if (writing != Writing::no) claim(file.path, writing == Writing::surely, result.claimed);
    }
  }
  for (const FileUse& file : mapped_in_shm) {
    if (std::ranges::any_of(files_, [&](const auto& own) { return own.second.path == file.path; }))
      result.own_mapped += file.mapped;
  }
  result.mappings = mappings_.take();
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

std::string MemoryFiles::remove_own(const std::vector<std::string>& kept) {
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
  std::vector<std::string> removed;
  for (const std::string& path : paths) {
    struct stat status {};
    if (lstat(path.c_str(), &status) != 0 || std::remove(path.c_str()) != 0) continue;
    freed += allocated(status);
    removed.push_back(path);
  }
  return removed.empty() ? ""
                         : fmt::format("removed {} that it left: {}", to_string(freed), list_some(removed));
}

std::string MemoryFiles::describe_left() {
  locate();
  const std::vector<std::string> paths = outermost();
  const Bytes total = size_of(paths);
  return total < mib(1) ? ""
                        : fmt::format("left {} in the node's memory: {}", to_string(total), list_some(paths));
}

}  // namespace packrun::node
