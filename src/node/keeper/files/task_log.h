#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "node/ipc/messages.h"
#include "packrun/base/owned.h"

namespace packrun::node {

/// Keeps the last few kilobytes of a command's output.
class OutputTail {
 public:
  void add(std::string_view text);
  void clear() { text_.clear(); }
  std::string_view text() const { return text_; }
  /// The last lines that are not blank, made safe for a terminal.
  std::string last_lines(std::size_t count) const;

 private:
  std::string text_;
};

/// Writes the logs of a keeper's attempts, one after another. An attempt that prints nothing touches no file.
class TaskLog {
 public:
  TaskLog(const NodeContext& context, SharedState& shared) : context_(context), shared_(shared) {}

  /// `path` is the step's `log`, made absolute, or empty. Returns where the output will be.
  protocol::LogLocation begin(const order::Start& start, const std::string& step, const std::string& path);
  /// Renames the previous attempt's log to `LOG.N`, unless this attempt `continues` it.
  void rotate(std::uint32_t attempt, bool continues);
  /// Buffers output. What a persistent command prints between attempts goes to the next attempt's log.
  void write(std::string_view text);
  /// When flush() should next be called, so that the output can be followed.
  Instant due() const { return due_; }
  void flush();
  /// Returns where the output is. Unless `may_pack`, a packed log stays in the file that begin() named.
  protocol::LogLocation end(bool may_pack);

  const OutputTail& tail() const { return tail_; }
  /// A file that `log` names may be a result, so it is never cut. If it is about to fill the state folder's
  /// disk, no more is written, and the attempt must fail.
  bool has_overflowed() const { return write_state_ == WriteState::overflowed; }
  /// Returns and clears the reason why some output could not be written.
  std::string take_error() { return std::exchange(error_, {}); }

 private:
  enum class WriteState : std::uint8_t { between_attempts, writing, cut, overflowed, failed };

  std::string path() const;
  void fail(const std::string& path);
  void pack();
  /// Whether this log is what fills a disk that is nearly full.
  bool fills_the_disk();
  bool is_beside_state_folder() const;
  /// Keeps the log's beginning. Of all that follows, only the last lines are written, at the end.
  void cut();

  const NodeContext& context_;
  SharedState& shared_;
  WriteState write_state_ = WriteState::between_attempts;
  protocol::LogLocation location_;
  std::string step_, item_;
  bool continues_ = false;
  Fd file_;
  Fd packed_;
  std::string buffer_;
  std::uint64_t length_ = 0;
  std::uint64_t checked_length_ = 0;  // When the disk's free space was last looked at.
  std::uint64_t left_out_ = 0;
  Instant due_ = Instant::max();
  OutputTail tail_;
  std::string error_;
};

}  // namespace packrun::node
