#include "node/keeper/files/unfinished_marks.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "node/keeper/cleanup.h"
#include "node/os/output_files.h"
#include "packrun/base/file_fingerprint.h"
#include "packrun/base/files.h"
#include "packrun/base/ranges.h"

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

bool is_there(const std::string& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0;
}

/// Whether the path is one of the sources or holds one, as it is written or by way of links.
bool holds_a_source(const std::string& path, const std::vector<std::string>& sources) {
  const auto real = [](const std::string& written) {
    std::error_code error;
    const std::string resolved = std::filesystem::weakly_canonical(written, error);
    return error ? written : resolved;
  };
  const auto holds = [](const std::string& outer, const std::string& inner) {
    return outer == inner || path_beneath(outer, inner);
  };
  return std::ranges::any_of(sources, [&, real_path = real(path)](const std::string& source) {
    return holds(normal_path(path), normal_path(source)) || holds(real_path, real(source));
  });
}

/// The latest is always `*.partial`, and the one before it gets the first free number.
std::string rename_to_partial(const std::string& output) {
  const std::string partial = partial_path(output);
  int free = 0;
  while (is_there(partial_path(output, free))) ++free;
  if (free > 0 && std::rename(partial.c_str(), partial_path(output, free).c_str()) != 0)
    return cannot("set aside", partial);
  return std::rename(output.c_str(), partial.c_str()) == 0 ? ""
                                                           : cannot("set aside the half-written", output);
}

/// An old output that is not the task's own goes to a numbered name, which nothing deletes.
std::string move_aside(const std::string& output, bool is_own, std::vector<std::string>& kept) {
  int free = is_own ? 0 : 1;
  while (is_there(previous_path(output, free))) ++free;
  const std::string aside = previous_path(output, free);
  if (free > 0) kept.push_back(aside);
  return std::rename(output.c_str(), aside.c_str()) == 0 ? "" : cannot("move aside the old", output);
}

}  // namespace

UnfinishedMarks::Findings UnfinishedMarks::begin(const MarkedOutputs& files) {
  const std::string& mark = files.mark;
  const std::string state_folder = parent_folder(parent_folder(mark));
  // The task's last attempt exited 0 a moment ago, and was not confirmed.
  std::erase_if(waiting_, [&](const PendingRemoval& waiting) { return waiting.mark == mark; });
  Fd file = open_beneath_new_folders(mark, O_WRONLY | O_CREAT | O_EXCL, state_folder);
  if (!file && errno != EEXIST) return {cannot("write", mark)};
  const auto before = file ? std::nullopt : read_file(mark);

  Findings found;
  std::string stamps;
  for (const auto& output : files.outputs) {
    const std::string stamp = stamp_of(output);
    const bool was_changed =
        before && (stamp.empty() ? files.fresh : !contains("\n" + *before, "\n" + stamp));
    if (!(was_changed || files.fresh) || !is_there(output) || holds_a_source(output, files.sources)) {
      stamps += stamp;
      found.left_unfinished_folder |= before && is_folder(output);
      continue;
    }
    found.error = was_changed ? rename_to_partial(output) : move_aside(output, files.are_own, found.kept);
    if (!found.error.empty()) return found;
  }
  stamps_ = stamps;
  if (before == stamps) return found;
  if (!file) file = open_beneath_new_folders(mark, O_WRONLY | O_CREAT | O_TRUNC, state_folder);
  if (!file || !write_all(file.get(), stamps) || !file.close()) found.error = cannot("write", mark);
  return found;
}

std::string UnfinishedMarks::fail(const MarkedOutputs& files) {
  for (const auto& output : files.outputs) {
    if (!files.fresh || !is_there(output) || holds_a_source(output, files.sources)) continue;
    if (std::string error = rename_to_partial(output); !error.empty()) return error;
  }
  return {};
}

void UnfinishedMarks::interrupt(const MarkedOutputs& files) const {
  if (is_there(files.mark)) return;
  for (const auto& output : files.outputs) {
    const std::string stamp = stamp_of(output);
    if (!stamp.empty() && !contains("\n" + stamps_, "\n" + stamp) && !holds_a_source(output, files.sources))
      (void)rename_to_partial(output);
  }
}

void UnfinishedMarks::succeed(const MarkedOutputs& files) {
  PendingRemoval& removal =
      waiting_.emplace_back(PendingRemoval{files.mark, {}, monotonic_now() + kConfirmationDelay});
  for (const std::string& output : files.outputs) {
    if (files.fresh) removal.moved_aside.push_back(previous_path(output));
  }
}

void UnfinishedMarks::remove_due() {
  for (; !waiting_.empty() && due() <= monotonic_now(); waiting_.pop_front()) {
    const Instant signalled = shared_.signalled_at;
    if (signalled == Instant{} || signalled > due()) remove(waiting_.front());
  }
}

void UnfinishedMarks::remove(const PendingRemoval& removal) {
  for (const std::string& old : removal.moved_aside) {
    if (unlink(old.c_str()) != 0 && errno != ENOENT) remove_tree(old);
  }
  unlink(removal.mark.c_str());
}

}  // namespace packrun::node
