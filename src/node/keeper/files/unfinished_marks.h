#pragma once

#include <deque>
#include <string>
#include <vector>

#include "node/ipc/shared_state.h"

namespace packrun::node {

/// Detects half-written outputs. From an attempt's start until it is confirmed done, a mark file in the state
/// folder records the size and time that its outputs had before. The next attempt can then tell which were
/// changed, on any node and after any kill.
class UnfinishedMarks {
 public:
  explicit UnfinishedMarks(const SharedState& shared) : shared_(shared) {}

  /// Renames the outputs that an unfinished attempt changed to `*.partial`, and writes this attempt's mark.
  /// Returns an error message, or an empty string.
  std::string begin(const std::string& mark, const std::vector<std::string>& outputs);
  /// Has remove_due() delete the mark after kConfirmationDelay, unless a stop signal comes first.
  void succeed(std::string mark);
  Instant due() const { return waiting_.empty() ? Instant::max() : waiting_.front().due; }
  void remove_due();

 private:
  struct PendingRemoval {
    std::string mark;
    Instant due;
  };

  const SharedState& shared_;
  std::deque<PendingRemoval> waiting_;
};

}  // namespace packrun::node
