#include "packrun/base/log.h"

#include <mutex>
#include <string>

#include "packrun/base/files.h"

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

}  // namespace

Sink set_sink(Sink sink) {
  const std::scoped_lock lock(output().mutex);
  return std::exchange(output().sink, std::move(sink));
}

void write(Level level, std::string_view message) {
  const std::scoped_lock lock(output().mutex);
  output().sink(level, message);
}

}  // namespace packrun::log
