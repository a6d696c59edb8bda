#pragma once

#include <optional>
#include <string>

#include "controller/run_context.h"

namespace packrun::controller {

/// Stops a working run's tasks, and gives up on the nodes that do not report them stopped in time.
class TaskStopper {
 public:
  explicit TaskStopper(RunContext& run) : run_(run) {}

  static std::string reason_for(int signal);
  /// The longest grace that tasks may get after this stop signal. A second Ctrl-C leaves them none.
  Duration grace_after(int signal, NodeId node, Instant now);

  /// False if it changed nothing: once the tasks are stopping, only a stop with no grace hurries them.
  bool stop(std::string reason, Duration longest_grace, Instant now);
  void advance(Instant now);
  /// The run has stood still, and so have the nodes that it waits for.
  void postpone(Duration length) {
    if (give_up_at_) *give_up_at_ += length;
  }

  bool is_stopping() const { return !reason_.empty(); }
  /// The reason of the first stop.
  const std::string& reason() const { return reason_; }
  /// True if a task may still be running on a node that did not confirm its stop.
  bool may_have_left_tasks() const { return may_have_left_tasks_; }

 private:
  void give_up_on_nodes(Instant now);

  RunContext& run_;
  std::string reason_;
  std::optional<Instant> give_up_at_, first_interrupt_, hint_at_;
  bool may_have_left_tasks_ = false;
};

}  // namespace packrun::controller
