#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "packrun/view/snapshot.h"

// Reading a task's log, and making it safe to show.
namespace packrun::view {

/// Reads the output of a task's latest attempt, wherever it is kept, as it grows.
class LogReader {
 public:
  /// Passes on what has come since the last call. Starts again if a new attempt has replaced the log.
  /// Returns false if there is no log. Throws UserError if there is one that cannot be read.
  bool read_more(const Snapshot& snapshot, const TaskView& task, const OutputSink& output);

 private:
  std::uint64_t position_ = 0;
  std::string opening_;  // The first bytes passed on, by which a rewritten file is told from a grown one.
};

/// Makes a stream of log text safe for a terminal. Keeps newlines and tabs, turns a carriage return into a
/// newline, drops colour codes, and spells out any other control character.
class LogCleaner {
 public:
  /// A character or colour code that the piece cuts short is kept for the next call.
  std::string clean(std::string_view piece);
  std::string finish();

 private:
  std::string held_;
};

struct LogTail {
  std::string text;  ///< As LogCleaner leaves it.
  bool cut = false;  ///< True if the log has earlier text.
};

/// At most the last `bytes` of the task's log. Empty if there is no log.
LogTail log_tail(const Snapshot& snapshot, const TaskView& task, std::size_t bytes);
/// The last lines that are not blank, cleaned.
std::vector<std::string> last_lines(const Snapshot& snapshot, const TaskView& task, std::size_t count);

}  // namespace packrun::view
