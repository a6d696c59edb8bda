#pragma once

#include <vector>

#include "packrun/workflow/workflow.h"

namespace packrun::scheduler {

/// Keeps the starts of a step's tasks `stagger` apart. The interval runs from when a task really began.
class Stagger {
 public:
  explicit Stagger(const workflow::Workflow& workflow)
      : workflow_(workflow), steps_(workflow.steps.size(), {Instant::min(), false}) {}

  /// The earliest time for the step's next task: Instant::max() while the last one has yet to begin.
  Instant next_start(StepId step) const {
    return steps_[index_of(step)].sent ? Instant::max() : steps_[index_of(step)].next;
  }
  void sent(StepId step) { steps_[index_of(step)].sent = workflow_.step(step).stagger > Duration{}; }
  void withdrawn(StepId step) { steps_[index_of(step)].sent = false; }
  void began(StepId step, Instant now) {
    if (steps_[index_of(step)].sent) steps_[index_of(step)] = {now + workflow_.step(step).stagger, false};
  }

 private:
  struct StepEntry {
    Instant next;
    bool sent = false;
  };

  const workflow::Workflow& workflow_;
  std::vector<StepEntry> steps_;
};

}  // namespace packrun::scheduler
