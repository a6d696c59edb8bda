#pragma once

#include <deque>
#include <string>
#include <vector>

#include "node/board.h"

namespace packrun::node {

/// Makes the folders of these absolute paths. Returns what went wrong, or nothing.
std::string make_output_folders(const std::vector<std::string>& outputs);

/// Checks that outputs exist and makes them durable. Returns what went wrong, naming each as in `names`.
std::string secure_outputs(const std::vector<std::string>& outputs, const std::vector<std::string>& names);

/// Whether they all exist, and are files that take no time to write.
bool are_small_files(const std::vector<std::string>& outputs);

/// Makes the files of several attempts durable, with one sync for each folder. Returns for each attempt what
/// went wrong, or nothing.
std::vector<std::string> sync_together(const std::vector<std::vector<std::string>>& attempts);

/// From an attempt's start until it is known to be done, a file in the state folder says what its outputs
/// were like before it. The next attempt can then tell which it changed, on any node and after any kill.
class UnfinishedMarks {
 public:
  explicit UnfinishedMarks(const Board& board) : board_(board) {}

  /// Renames what an unfinished attempt changed to `*.partial`, and marks this one. Returns what went
  /// wrong, or nothing.
  std::string begin(const std::string& mark, const std::vector<std::string>& outputs);
  /// The mark goes once no stop signal has followed the attempt's end.
  void succeed(std::string mark);
  Instant due() const { return waiting_.empty() ? Instant::max() : waiting_.front().due; }
  void remove_due();

 private:
  struct Waiting {
    std::string mark;
    Instant due;
  };

  const Board& board_;
  std::deque<Waiting> waiting_;
};

}  // namespace packrun::node
