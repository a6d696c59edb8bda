#include "node/saver.h"

#include <algorithm>
#include <condition_variable>
#include <csignal>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "node/outputs.h"

namespace packrun::node {

struct Saver::Shared {
  std::mutex mutex;
  std::condition_variable changed;
  std::map<std::uint64_t, std::vector<std::string>> unsynced;  // Those being synced too.
  std::map<std::uint64_t, std::string> failures;
  bool closing = false;

  void serve() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    std::unique_lock lock(mutex);
    for (;;) {
      changed.wait(lock, [this] { return closing || !unsynced.empty(); });
      if (closing) return;
      std::vector<std::vector<std::string>> batch;
      for (auto& entry : unsynced) batch.push_back(std::move(entry.second));
      lock.unlock();
      std::vector<std::string> errors = sync_together(batch);
      lock.lock();
      for (std::string& error : errors) {
        if (!error.empty()) failures.emplace(unsynced.begin()->first, std::move(error));
        unsynced.erase(unsynced.begin());
      }
    }
  }
};

Saver::Saver() : shared_(std::make_shared<Shared>()) {}

Saver::~Saver() {
  const std::scoped_lock lock(shared_->mutex);
  shared_->closing = true;
  shared_->changed.notify_one();
}

void Saver::add(std::uint64_t end, std::vector<std::string> outputs) {
  if (!std::exchange(started_, true)) std::thread([shared = shared_] { shared->serve(); }).detach();
  const std::scoped_lock lock(shared_->mutex);
  shared_->unsynced.emplace(end, std::move(outputs));
  shared_->changed.notify_one();
}

std::size_t Saver::backlog() const {
  const std::scoped_lock lock(shared_->mutex);
  return shared_->unsynced.size();
}

report::Confirmed Saver::confirm(std::uint64_t count) {
  const std::scoped_lock lock(shared_->mutex);
  if (!shared_->unsynced.empty()) count = std::min(count, shared_->unsynced.begin()->first - 1);
  report::Confirmed confirmed{count};
  auto& failures = shared_->failures;
  for (; !failures.empty() && failures.begin()->first <= count; failures.erase(failures.begin())) {
    confirmed.unsaved.push_back({failures.begin()->first, failures.begin()->second});
  }
  return confirmed;
}

}  // namespace packrun::node
