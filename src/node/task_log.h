#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "node/protocol.h"
#include "packrun/base/owned.h"

namespace packrun::node {

/// The end of a stream of text.
class Tail {
 public:
  void add(std::string_view text);
  void clear() { text_.clear(); }
  std::string_view text() const { return text_; }
  /// Its last lines that are not blank, made safe for a terminal.
  std::string last_lines(std::size_t count) const;

 private:
  std::string text_;
};

/// Writes the output of one attempt after another. A silent one touches no file.
class TaskLog {
 public:
  TaskLog(const Site& site, Board& board) : site_(site), board_(board) {}

  /// `path` is the step's `log`, made absolute, or empty. Returns where the output will be.
  protocol::LogLocation begin(const order::Start& start, const std::string& step, const std::string& path);
  /// Sets the previous attempt's log aside, unless this one `continues` it.
  void make_way(std::uint32_t attempt, bool continues);
  /// What is printed between attempts, as a persistent command may, goes to the next one's log.
  void write(std::string_view text);
  /// When flush() should next be called, so that the output can be followed.
  Instant due() const { return due_; }
  void flush();
  /// A packed log then stays in the file that begin() named.
  void leave_in_place() { stays_ = true; }
  /// Returns where the output is.
  protocol::LogLocation end();

  const Tail& tail() const { return tail_; }
  /// Why some output could not be written, once.
  std::string take_error() { return std::exchange(error_, {}); }

 private:
  std::string path() const;
  void fail(const std::string& path);
  void pack();

  const Site& site_;
  Board& board_;
  bool open_ = false;
  protocol::LogLocation place_;
  std::string step_, item_;
  bool continues_ = false;
  bool failed_ = false;
  bool stays_ = false;
  Fd file_;
  Fd packed_;
  std::string held_;
  std::uint64_t length_ = 0;
  Instant due_ = Instant::max();
  Tail tail_;
  std::string error_;
};

/// Opens a file, making its folders only if they turn out to be missing.
Fd open_beneath_new_folders(const std::string& path, int flags);

}  // namespace packrun::node
