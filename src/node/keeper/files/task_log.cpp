#include "node/keeper/files/task_log.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <sys/statvfs.h>
#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <limits>

#include "node/os/output_files.h"
#include "packrun/base/files.h"
#include "packrun/base/text.h"

namespace packrun::node {
namespace {

using LogKind = protocol::LogLocation::Kind;

constexpr std::size_t kTailSize = 8192;
constexpr std::size_t kMaxBuffered = 65536;
constexpr std::uint64_t kBetweenChecks = 256 << 10;

bool is_regular_file(const std::string& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

}  // namespace

void OutputTail::add(std::string_view text) {
  text_ += text.substr(text.size() - std::min(text.size(), kTailSize));
  if (text_.size() > 2 * kTailSize) text_.erase(0, text_.size() - kTailSize);
}

std::string OutputTail::last_lines(std::size_t count) const {
  std::vector<std::string> lines;
  for (const auto line : split(text_, '\n')) {
    if (!trim(line).empty()) lines.push_back(printable(trim(line).substr(0, 300)));
  }
  lines.erase(lines.begin(), lines.end() - static_cast<std::ptrdiff_t>(std::min(count, lines.size())));
  return join(lines, "\n");
}

protocol::LogLocation TaskLog::begin(const order::Start& start, const std::string& step,
                                     const std::string& path) {
  write_state_ = WriteState::writing;
  continues_ = false;
  length_ = checked_length_ = left_out_ = 0;
  tail_.clear();
  step_ = step;
  item_ = start.item;
  if (!path.empty()) {
    location_ = {.kind = LogKind::file, .path = path};
  } else if (context_.packed_logs) {
    // An attempt that runs long or prints much has a file of its own until it ends.
    const TaskId task = start.attempt.task;
    location_ = {.kind = LogKind::packed,
                 .path = fmt::format("logs/{}.packed/{}-{}-{}.live", context_.run, index_of(task.step),
                                     task.index, start.attempt.number),
                 .length = std::numeric_limits<std::int64_t>::max()};
  } else {
    location_ = {.kind = LogKind::standard};
  }
  if (!buffer_.empty()) due_ = monotonic_now();
  return location_;
}

std::string TaskLog::path() const {
  return resolve_path(context_.state_folder, location_.kind == LogKind::standard
                                                 ? protocol::log_path(step_, item_)
                                                 : location_.path);
}

void TaskLog::rotate(std::uint32_t attempt, bool continues) {
  if (attempt == 1 || location_.kind == LogKind::packed || !is_regular_file(path())) return;
  continues_ = continues;
  if (!continues) (void)std::rename(path().c_str(), fmt::format("{}.{}", path(), attempt - 1).c_str());
}

void TaskLog::write(std::string_view text) {
  tail_.add(text);
  if (write_state_ == WriteState::between_attempts)
    return (void)buffer_.append(text.substr(0, kMaxBuffered - std::min(kMaxBuffered, buffer_.size())));
  // Buffering spares a shared file system one write for each line.
  if (buffer_.empty()) due_ = monotonic_now() + (location_.kind == LogKind::packed ? 1s : 50ms);
  buffer_ += text;
  if (buffer_.size() >= kMaxBuffered) flush();
}

void TaskLog::fail(const std::string& path) {
  error_ = cannot("write the log", path);
  write_state_ = WriteState::failed;
}

void TaskLog::flush() {
  due_ = Instant::max();
  if (write_state_ == WriteState::between_attempts || buffer_.empty()) return;
  if (write_state_ == WriteState::writing) {
    if (!file_)
      file_ = open_beneath_new_folders(path(), O_RDWR | O_CREAT | O_APPEND | (continues_ ? 0 : O_TRUNC),
                                       context_.state_folder);
    const bool is_written = file_ && write_all(file_.get(), buffer_);
    const bool may_cut = file_ && location_.kind != LogKind::file && length_ >= kBetweenChecks;
    if (is_written) length_ += buffer_.size();
    // A quota does not show as a lack of free space.
    if (may_cut && (is_written ? fills_the_disk() : errno == ENOSPC || errno == EDQUOT)) {
      cut();
    } else if (!is_written) {
      fail(path());
    } else if (location_.kind == LogKind::file && fills_the_disk() && is_beside_state_folder()) {
      write_state_ = WriteState::overflowed;
    }
  } else {
    left_out_ += buffer_.size();
  }
  buffer_.clear();
}

bool TaskLog::fills_the_disk() {
  if (length_ < checked_length_ + kBetweenChecks) return false;
  checked_length_ = length_;
  struct statvfs disk {};
  if (fstatvfs(file_.get(), &disk) != 0 || disk.f_blocks == 0) return false;
  const std::uint64_t free = disk.f_bavail * disk.f_frsize;
  const std::uint64_t reserve =
      std::clamp<std::uint64_t>(disk.f_blocks * disk.f_frsize / 10, 4 * kBetweenChecks, 16ULL << 30);
  // A task is stopped later than a log would be cut.
  return free < (location_.kind == LogKind::file ? reserve / 2 : reserve) && free < length_;
}

bool TaskLog::is_beside_state_folder() const {
  struct stat log {};
  struct stat state {};
  return fstat(file_.get(), &log) == 0 && stat(context_.state_folder.c_str(), &state) == 0 &&
         log.st_dev == state.st_dev;
}

void TaskLog::cut() {
  constexpr std::uint64_t kMostKept = 16 << 20;
  const std::uint64_t kept = std::min(length_ / 8, kMostKept);
  // The file may begin with the attempts that this one continues.
  const auto earlier = static_cast<std::uint64_t>(
      std::max<off_t>(lseek(file_.get(), 0, SEEK_END) - static_cast<off_t>(length_), 0));
  const std::string marker =
      "\npackrun: this log is cut here, since it was filling the disk of the state folder\n";
  if (ftruncate(file_.get(), static_cast<off_t>(earlier + kept)) != 0 || !write_all(file_.get(), marker))
    return fail(path());
  error_ =
      fmt::format("the log of {} is cut, since its {} were filling the disk of the state folder",
                  printable(task_name(step_, item_)), to_string(Bytes{static_cast<std::int64_t>(length_)}));
  left_out_ = length_ - kept;
  length_ = kept + marker.size();
  write_state_ = WriteState::cut;
}

void TaskLog::pack() {
  const std::string name = fmt::format("logs/{}.packed/{}.log", context_.run, safe_file_name(context_.node));
  const std::string full = resolve_path(context_.state_folder, name);
  if (!packed_) packed_ = open_beneath_new_folders(full, O_WRONLY | O_CREAT, context_.state_folder);
  const std::uint64_t total = length_ + buffer_.size();
  const std::uint64_t offset = shared_.packed_size.fetch_add(total);
  bool written = packed_ && lseek(packed_.get(), static_cast<off_t>(offset), SEEK_SET) >= 0;
  std::string piece(std::min<std::uint64_t>(length_, 4 * kMaxBuffered), '\0');
  for (std::uint64_t copied = 0; written && copied < length_;) {
    const auto wanted = std::min<std::uint64_t>(piece.size(), length_ - copied);
    const ssize_t count = pread(file_.get(), piece.data(), wanted, static_cast<off_t>(copied));
    written = count > 0 && write_all(packed_.get(), {piece.data(), static_cast<std::size_t>(count)});
    copied += static_cast<std::uint64_t>(count);
  }
  if (!written || !write_all(packed_.get(), buffer_)) {
    location_.length = length_;
    return fail(full);
  }
  // The file is closed before the unlink, or NFS would keep it under another name.
  if (file_ && file_.close()) unlink(path().c_str());
  location_ = {.kind = LogKind::packed, .path = name, .offset = offset, .length = total};
}

protocol::LogLocation TaskLog::end(bool may_pack) {
  if (write_state_ == WriteState::cut) {
    buffer_ =
        fmt::format("packrun: {} are left out, and the last lines follow\n{}",
                    to_string(Bytes{static_cast<std::int64_t>(left_out_ + buffer_.size())}), tail_.text());
    write_state_ = WriteState::writing;
    checked_length_ = length_ + buffer_.size();
  }
  const bool silent = length_ == 0 && buffer_.empty();
  // Packing copies the log, and the disk may not have room for a large one twice.
  constexpr std::uint64_t kLargestPacked = 64 << 20;
  if (!silent && location_.kind == LogKind::packed && may_pack && length_ < kLargestPacked) {
    pack();
  } else {
    flush();
  }
  if (!file_.close()) fail(path());
  buffer_.clear();
  due_ = Instant::max();
  write_state_ = WriteState::between_attempts;
  return silent && !continues_ ? protocol::LogLocation{} : std::move(location_);
}

}  // namespace packrun::node
