#include "packrun/base/log.h"

#include <mutex>
#include <string>

#include "packrun/base/files.h"

namespace packrun::log {
namespace {

std::mutex mutex;
Sink current_sink = [](Level, std::string_view text) {
  (void)write_all(STDERR_FILENO, std::string(text) + "\n");
};

}  // namespace

Sink set_sink(Sink sink) {
  const std::scoped_lock lock(mutex);
  return std::exchange(current_sink, std::move(sink));
}

void write(Level level, std::string_view message) {
  const std::scoped_lock lock(mutex);
  current_sink(level, message);
}

}  // namespace packrun::log
