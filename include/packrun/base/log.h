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
inline void info(std::string_view message) { write(Level::info, message); }
inline void warning(std::string_view message) { write(Level::warning, message); }
inline void error(std::string_view message) { write(Level::error, message); }

}  // namespace packrun::log
