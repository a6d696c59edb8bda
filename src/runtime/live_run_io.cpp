#include "runtime/live_run_io.h"

namespace packrun::runtime {

bool LiveRunIo::is_gone(const store::RunOwner& owner) {
  if (const std::optional<bool> alive = is_alive(owner.process)) return !*alive;
  return !owner.job.empty() && batch::job_is_over(owner.scheduler, owner.job, owner.restarts);
}

void LiveRunIo::defer(IoQueue kind, std::function<void()> work, std::function<void()> then) {
  ThreadQueue& queue = queues_[index_of(kind)];
  {
    const std::scoped_lock lock(mutex_);
    if (stopping_) return;
    queue.pending.push_back({std::move(work), std::move(then)});
  }
  if (!queue.thread.joinable()) queue.thread = std::thread([this, &queue] { serve(queue); });
  queue.changed.notify_one();
}

void LiveRunIo::serve(ThreadQueue& queue) {
  std::unique_lock lock(mutex_);
  for (;;) {
    queue.changed.wait(lock, [&] { return stopping_ || !queue.pending.empty(); });
    if (stopping_) return;
    DeferredWork next = std::move(queue.pending.front());
    queue.pending.pop_front();
    lock.unlock();
    std::exchange(next.work, {})();
    lock.lock();
    finished_.push_back(std::move(next.then));
    links_->wake();
  }
}

void LiveRunIo::deliver() {
  std::vector<std::function<void()>> due;
  {
    const std::scoped_lock lock(mutex_);
    due.swap(finished_);
  }
  for (const auto& then : due) then();
}

void LiveRunIo::stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  for (ThreadQueue& queue : queues_) {
    queue.changed.notify_one();
    if (queue.thread.joinable()) queue.thread.join();
    queue.pending.clear();
  }
  finished_.clear();
}

}  // namespace packrun::runtime
