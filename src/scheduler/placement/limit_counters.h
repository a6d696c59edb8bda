#pragma once

#include <utility>
#include <vector>

#include "packrun/workflow/workflow.h"

namespace packrun::scheduler {

/// The counters of `[limits]`, such as licences: how much of each this run's slots use, and how much it has
/// claimed from other jobs.
class LimitCounters {
 public:
  explicit LimitCounters(const workflow::Workflow& workflow)
      : workflow_(workflow), used_(workflow.limits.size()) {
    claim_all();
  }

  const std::vector<int>& used() const { return used_; }
  const std::vector<int>& claimed() const { return claimed_; }
  void set_claimed(std::vector<int> claimed) { claimed_ = std::move(claimed); }
  void claim_all() {
    claimed_.clear();
    for (const workflow::Limit& limit : workflow_.limits) claimed_.push_back(limit.count);
  }

  /// Counts a slot of the step that opens (1) or closes (-1).
  void count_slot(StepId step, int change) {
    for (const workflow::CounterUse& use : workflow_.step(step).uses) used_[use.limit] += change * use.count;
  }
  /// The first counter of which too little is left for another slot of the step, or null.
  const workflow::CounterUse* first_lacking(StepId step) const {
    for (const workflow::CounterUse& use : workflow_.step(step).uses) {
      if (used_[use.limit] + use.count > claimed_[use.limit]) return &use;
    }
    return nullptr;
  }

 private:
  const workflow::Workflow& workflow_;
  std::vector<int> used_, claimed_;
};

}  // namespace packrun::scheduler
