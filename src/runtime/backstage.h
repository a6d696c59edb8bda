#pragma once

#include <array>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "packrun/controller/run_controller.h"
#include "packrun/runtime/world.h"

namespace packrun::runtime {

/// The real surroundings of a RunController, with a thread for each kind of slow work.
class Backstage : public controller::RunIo {
 public:
  /// The coordinator's errands come first, and then the master's own.
  enum class Strand : std::uint8_t { journal, files, queries, steward, checkpoint };

  explicit Backstage(World& world) : world_(&world) {}
  Backstage(const Backstage&) = delete;
  Backstage& operator=(const Backstage&) = delete;
  ~Backstage() override { stop(); }

  Instant now() override { return monotonic_now(); }
  WallTime wall() override { return wall_now(); }
  void send(NodeId node, protocol::Order order) override { world_->send(node, std::move(order)); }
  void abandon(NodeId node) override { world_->abandon(node); }
  void defer(IoQueue kind, std::function<void()> work, std::function<void()> then) override;
  bool is_gone(const store::RunOwner& owner) override;

  void run_on(Strand strand, std::function<void()> work, std::function<void()> then);
  /// Runs, on the caller's thread, what follows the work that has finished.
  void deliver();
  /// Drops what is queued, and waits for what has begun.
  void stop();

 private:
  struct Job {
    std::function<void()> work;
    std::function<void()> then;
  };
  struct Queue {
    std::deque<Job> jobs;
    std::condition_variable changed;
    std::thread thread;
  };

  void serve(Queue& queue);

  World* world_;
  std::mutex mutex_;
  std::array<Queue, 5> queues_;
  std::vector<std::function<void()>> finished_;
  bool stopping_ = false;
};

}  // namespace packrun::runtime
