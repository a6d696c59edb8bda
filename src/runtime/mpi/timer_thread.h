#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "packrun/base/units.h"

namespace packrun::runtime {

/// Calls `action` on a thread of its own after each `interval`, until it is destroyed.
class TimerThread {
 public:
  TimerThread(Duration interval, std::function<void()> action)
      : thread_([this, interval, action = std::move(action)] {
          std::unique_lock lock(mutex_);
          while (!changed_.wait_for(lock, interval, [this] { return stopping_; })) action();
        }) {}

  ~TimerThread() {
    {
      const std::scoped_lock lock(mutex_);
      stopping_ = true;
    }
    changed_.notify_one();
    thread_.join();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace packrun::runtime
