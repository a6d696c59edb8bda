#include "runtime/live_run_io.h"

namespace packrun::runtime {

bool LiveRunIo::is_gone(const store::RunOwner& owner) {
  if (const std::optional<bool> alive = is_alive(owner.process)) return !*alive;
  return !owner.job.empty() && batch::job_is_over(owner.scheduler, owner.job, owner.restarts);
}

void LiveRunIo::defer(IoQueue kind, std::function<void()> work, std::function<void()> then) {
  if (stopped_) return;
  ThreadQueue& queue = queues_[index_of(kind)];
  if (!queue.thread.joinable())
    queue.thread = std::jthread([this, &queue](const std::stop_token& stop) { serve(queue, stop); });
  const std::scoped_lock lock(mutex_);
  queue.pending.push_back({std::move(work), std::move(then)});
  queue.changed.notify_one();
}

void LiveRunIo::serve(ThreadQueue& queue, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (queue.changed.wait(lock, stop, [&] { return !queue.pending.empty(); }) && !stop.stop_requested()) {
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
  stopped_ = true;
  for (ThreadQueue& queue : queues_) queue.thread.request_stop();
  for (ThreadQueue& queue : queues_) {
    queue.thread = {};
    queue.pending.clear();
  }
  finished_.clear();
}

}  // namespace packrun::runtime
