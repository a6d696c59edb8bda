#pragma once

#include <functional>
#include <string_view>

/// Messages for the person who reads the job's log. They go to standard error. Any thread may call.
namespace packrun::log {

enum class Level { info, warning, error };
using Sink = std::function<void(Level, std::string_view)>;

/// Replaces the sink, and returns the one before.
Sink set_sink(Sink sink);

void info(std::string_view message);
void warning(std::string_view message);
void error(std::string_view message);

}  // namespace packrun::log
