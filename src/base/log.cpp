#include "packrun/base/log.h"

#include <mutex>
#include <string>

#include "packrun/base/files.h"
#include "packrun/base/owned.h"

namespace packrun::log {
namespace {

struct Output {
  std::mutex mutex;
  Sink sink = [](Level, std::string_view message) {
    (void)write_all(STDERR_FILENO, std::string(message) + "\n");
  };
};

Output& output() {
  static Output instance;
  return instance;
}

void say(Level level, std::string_view message) {
  const std::scoped_lock lock(output().mutex);
  output().sink(level, message);
}

}  // namespace

Sink set_sink(Sink sink) {
  const std::scoped_lock lock(output().mutex);
  return std::exchange(output().sink, std::move(sink));
}

void info(std::string_view message) { say(Level::info, message); }
void warning(std::string_view message) { say(Level::warning, message); }
void error(std::string_view message) { say(Level::error, message); }

}  // namespace packrun::log
