#include "packrun/base/log.h"

#include <fmt/core.h>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "packrun/base/files.h"
#include "packrun/base/text.h"

namespace packrun::log {
namespace {

std::mutex mutex;
Sink current_sink = [](Level, std::string_view text) { print(std::string(text) + "\n"); };

/// What a BackgroundWriter shares with its thread, which may outlive it.
struct Backlog {
  std::mutex mutex;
  std::condition_variable changed;
  std::string text;
  std::int64_t dropped = 0;
  bool writing = false;
  bool closed = false;

  void serve() {
    std::unique_lock lock(mutex);
    for (;;) {
      changed.wait(lock, [this] { return closed || !text.empty(); });
      if (closed) return;
      std::string next = std::exchange(text, {});
      if (dropped > 0) {
        next += fmt::format("warning: {} left out here, since standard error took nothing\n",
                            count_of(std::exchange(dropped, 0), "message"));
      }
      writing = true;
      lock.unlock();
      (void)write_all(STDERR_FILENO, next);
      lock.lock();
      writing = false;
      changed.notify_all();
    }
  }
};

std::mutex backlog_mutex;
std::shared_ptr<Backlog> current_backlog;

std::shared_ptr<Backlog> replace_backlog(std::shared_ptr<Backlog> next) {
  const std::scoped_lock lock(backlog_mutex);
  return std::exchange(current_backlog, std::move(next));
}

}  // namespace

Sink set_sink(Sink sink) {
  const std::scoped_lock lock(mutex);
  return std::exchange(current_sink, std::move(sink));
}

void write(Level level, std::string_view message) {
  const std::scoped_lock lock(mutex);
  current_sink(level, message);
}

void print(std::string_view text) {
  constexpr std::size_t kMostHeld = 4 << 20;
  const std::scoped_lock outer(backlog_mutex);
  if (!current_backlog) return (void)write_all(STDERR_FILENO, text);
  const std::scoped_lock lock(current_backlog->mutex);
  current_backlog->text.size() < kMostHeld ? (void)current_backlog->text.append(text)
                                           : (void)++current_backlog->dropped;
  current_backlog->changed.notify_all();
}

BackgroundWriter::BackgroundWriter(std::function<bool()> gives_up) : gives_up_(std::move(gives_up)) {
  auto backlog = std::make_shared<Backlog>();
  std::thread([backlog] { backlog->serve(); }).detach();
  replace_backlog(std::move(backlog));
}

BackgroundWriter::~BackgroundWriter() {
  const std::shared_ptr<Backlog> backlog = replace_backlog(nullptr);
  std::unique_lock lock(backlog->mutex);
  const auto is_written = [&] { return backlog->text.empty() && !backlog->writing; };
  while (!backlog->changed.wait_for(lock, std::chrono::seconds(1), is_written) && !gives_up_()) continue;
  backlog->closed = true;
  backlog->changed.notify_all();
}

}  // namespace packrun::log
