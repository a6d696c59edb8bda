#pragma once

#include <functional>
#include <string_view>

/// Messages for the person who reads the job's log. They go to standard error. Any thread may call.
namespace packrun::log {

enum class Level { info, warning, error };
using Sink = std::function<void(Level, std::string_view)>;

/// Replaces the sink, and returns the one before.
Sink set_sink(Sink sink);

void write(Level level, std::string_view message);

/// Writes text to standard error as it is, by way of the BackgroundWriter if there is one.
void print(std::string_view text);

/// While it lives, print() returns at once and a thread does the writing. So a standard error that blocks,
/// as on a stalled file system or behind a pager, holds up nothing else. There is one at a time.
class BackgroundWriter {
 public:
  /// Its end waits until all is written, or `gives_up` says so.
  explicit BackgroundWriter(std::function<bool()> gives_up);
  BackgroundWriter(const BackgroundWriter&) = delete;
  ~BackgroundWriter();

 private:
  std::function<bool()> gives_up_;
};

inline void info(std::string_view message) { write(Level::info, message); }
inline void warning(std::string_view message) { write(Level::warning, message); }
inline void error(std::string_view message) { write(Level::error, message); }

}  // namespace packrun::log
