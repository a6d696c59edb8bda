#include "runtime/backstage.h"

namespace packrun::runtime {

void Backstage::defer(IoQueue kind, std::function<void()> work, std::function<void()> then) {
  static_assert(index_of(IoQueue::queries) == index_of(Strand::queries));
  run_on(id_at<Strand>(index_of(kind)), std::move(work), std::move(then));
}

bool Backstage::is_gone(const store::RunOwner& owner) {
  if (const std::optional<bool> alive = is_alive(owner.process)) return !*alive;
  return !owner.job.empty() && batch::job_is_over(owner.scheduler, owner.job, owner.restarts);
}

void Backstage::run_on(Strand strand, std::function<void()> work, std::function<void()> then) {
  Queue& queue = queues_[index_of(strand)];
  {
    const std::scoped_lock lock(mutex_);
    if (stopping_) return;
    queue.jobs.push_back({std::move(work), std::move(then)});
  }
  if (!queue.thread.joinable()) queue.thread = std::thread([this, &queue] { serve(queue); });
  queue.changed.notify_one();
}

void Backstage::serve(Queue& queue) {
  std::unique_lock lock(mutex_);
  for (;;) {
    queue.changed.wait(lock, [&] { return stopping_ || !queue.jobs.empty(); });
    if (stopping_) return;
    Job job = std::move(queue.jobs.front());
    queue.jobs.pop_front();
    lock.unlock();
    std::exchange(job.work, {})();
    lock.lock();
    finished_.push_back(std::move(job.then));
    world_->wake();
  }
}

void Backstage::deliver() {
  std::vector<std::function<void()>> due;
  {
    const std::scoped_lock lock(mutex_);
    due.swap(finished_);
  }
  for (const auto& then : due) then();
}

void Backstage::stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  for (Queue& queue : queues_) {
    queue.changed.notify_one();
    if (queue.thread.joinable()) queue.thread.join();
    queue.jobs.clear();
  }
  finished_.clear();
}

}  // namespace packrun::runtime
