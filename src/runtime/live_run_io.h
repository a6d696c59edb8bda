#pragma once

#include <array>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "packrun/controller/run_controller.h"
#include "packrun/runtime/node_links.h"

namespace packrun::runtime {

/// The RunIo of a real run: the system's clocks, the links to the nodes, and a thread for each IoQueue, which
/// starts on first use. Only the master's loop calls defer(), deliver() and stop().
class LiveRunIo : public controller::RunIo {
 public:
  explicit LiveRunIo(NodeLinks& links) : links_(&links) {}
  ~LiveRunIo() override { stop(); }

  Instant now() override { return monotonic_now(); }
  WallTime wall() override { return wall_now(); }
  void send(NodeId node, protocol::Order order) override { links_->send(node, std::move(order)); }
  void abandon(NodeId node) override { links_->abandon(node); }
  void defer(IoQueue kind, std::function<void()> work, std::function<void()> then) override;
  bool is_gone(const store::RunOwner& owner) override;

  /// Runs the `then` of all finished work, on the caller's thread.
  void deliver();
  /// Drops queued work and undelivered results, and waits for the work that has begun.
  void stop();

 private:
  struct DeferredWork {
    std::function<void()> work;
    std::function<void()> then;
  };
  struct ThreadQueue {
    std::deque<DeferredWork> pending;
    std::condition_variable_any changed;
    std::jthread thread;
  };

  void serve(ThreadQueue& queue, const std::stop_token& stop);

  NodeLinks* links_;
  std::mutex mutex_;  // Guards each `pending`, and finished_.
  std::array<ThreadQueue, index_of(IoQueue::checkpoint) + 1> queues_;
  std::vector<std::function<void()>> finished_;
  bool stopped_ = false;
};

}  // namespace packrun::runtime
