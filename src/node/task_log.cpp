#include "node/task_log.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <limits>

#include "packrun/base/error.h"
#include "packrun/base/files.h"
#include "packrun/base/text.h"

namespace packrun::node {
namespace {

using namespace std::chrono_literals;
using LogKind = protocol::LogLocation::Kind;

constexpr std::size_t kTailSize = 8192;
constexpr std::size_t kMostHeld = 65536;

bool is_regular_file(const std::string& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

}  // namespace

Fd open_beneath_new_folders(const std::string& path, int flags) {
  const auto attempt = [&] { return Fd(open(path.c_str(), flags | O_CLOEXEC | O_NOCTTY, 0666)); };
  Fd file = attempt();
  return file || errno != ENOENT || !make_folders(parent_folder(path)) ? std::move(file) : attempt();
}

void Tail::add(std::string_view text) {
  text_ += text.substr(text.size() - std::min(text.size(), kTailSize));
  if (text_.size() > 2 * kTailSize) text_.erase(0, text_.size() - kTailSize);
}

std::string Tail::last_lines(std::size_t count) const {
  std::vector<std::string> lines;
  for (const auto line : split(text_, '\n')) {
    if (!trim(line).empty()) lines.push_back(printable(trim(line).substr(0, 300)));
  }
  lines.erase(lines.begin(), lines.end() - static_cast<std::ptrdiff_t>(std::min(count, lines.size())));
  return join(lines, "\n");
}

protocol::LogLocation TaskLog::begin(const order::Start& start, const std::string& step,
                                     const std::string& path) {
  open_ = true;
  failed_ = continues_ = false;
  length_ = 0;
  tail_.clear();
  step_ = step;
  item_ = start.item;
  if (!path.empty()) {
    place_ = {.kind = LogKind::file, .path = path};
  } else if (site_.packed_logs) {
    // A long or loud attempt has a file of its own until it ends.
    const TaskId task = start.attempt.task;
    place_ = {.kind = LogKind::packed,
              .path = fmt::format("logs/{}.packed/{}-{}-{}.live", site_.run, index_of(task.step), task.index,
                                  start.attempt.number),
              .length = std::numeric_limits<std::int64_t>::max()};
  } else {
    place_ = {.kind = LogKind::standard};
  }
  if (!held_.empty()) due_ = monotonic_now();
  return place_;
}

std::string TaskLog::path() const {
  return resolve_path(site_.state_folder,
                      place_.kind == LogKind::standard ? protocol::log_path(step_, item_) : place_.path);
}

void TaskLog::make_way(std::uint32_t attempt, bool continues) {
  if (attempt == 1 || place_.kind == LogKind::packed || !is_regular_file(path())) return;
  continues_ = continues;
  if (!continues) (void)std::rename(path().c_str(), fmt::format("{}.{}", path(), attempt - 1).c_str());
}

void TaskLog::write(std::string_view text) {
  tail_.add(text);
  if (!open_) return (void)held_.append(text.substr(0, kMostHeld - std::min(kMostHeld, held_.size())));
  // Gathering spares a shared file system one write for each line.
  if (held_.empty()) due_ = monotonic_now() + (place_.kind == LogKind::packed ? 1s : 50ms);
  held_ += text;
  if (held_.size() >= kMostHeld) flush();
}

void TaskLog::fail(const std::string& path) {
  error_ = fmt::format("cannot write the log {}: {}", printable(path), describe_errno(errno));
  failed_ = true;
}

void TaskLog::flush() {
  due_ = Instant::max();
  if (!open_ || held_.empty()) return;
  if (!file_ && !failed_) {
    file_ = open_beneath_new_folders(path(), O_RDWR | O_CREAT | O_APPEND | (continues_ ? 0 : O_TRUNC));
  }
  if (!failed_ && (!file_ || !write_all(file_.get(), held_))) fail(path());
  if (!failed_) length_ += held_.size();
  held_.clear();
}

void TaskLog::pack() {
  const std::string name = fmt::format("logs/{}.packed/{}.log", site_.run, safe_file_name(site_.node));
  const std::string full = resolve_path(site_.state_folder, name);
  if (!packed_) packed_ = open_beneath_new_folders(full, O_WRONLY | O_CREAT);
  const std::uint64_t total = length_ + held_.size();
  const std::uint64_t offset = board_.packed_size.fetch_add(total);
  bool written = packed_ && lseek(packed_.get(), static_cast<off_t>(offset), SEEK_SET) >= 0;
  std::string piece(std::min<std::uint64_t>(length_, 4 * kMostHeld), '\0');
  for (std::uint64_t copied = 0; written && copied < length_;) {
    const auto wanted = std::min<std::uint64_t>(piece.size(), length_ - copied);
    const ssize_t count = pread(file_.get(), piece.data(), wanted, static_cast<off_t>(copied));
    written = count > 0 && write_all(packed_.get(), {piece.data(), static_cast<std::size_t>(count)});
    copied += static_cast<std::uint64_t>(count);
  }
  if (!written || !write_all(packed_.get(), held_)) {
    place_.length = length_;
    return fail(full);
  }
  // Closed first, or NFS would keep it under another name.
  if (file_ && file_.close()) unlink(path().c_str());
  place_ = {.kind = LogKind::packed, .path = name, .offset = offset, .length = total};
}

protocol::LogLocation TaskLog::end() {
  const bool silent = length_ == 0 && held_.empty();
  if (!silent && place_.kind == LogKind::packed && !stays_) {
    pack();
  } else {
    flush();
  }
  if (!file_.close()) fail(path());
  held_.clear();
  due_ = Instant::max();
  open_ = false;
  return silent && !continues_ ? protocol::LogLocation{} : std::move(place_);
}

}  // namespace packrun::node
