#pragma once

#include <vector>

#include "packrun/graph/task_catalog.h"
#include "packrun/scheduler/usage_estimator.h"

namespace packrun::scheduler {

/// How long each step's tasks take, and how long the longest path through the DAG takes after them.
class CriticalPath {
 public:
  struct StepTimes {
    Duration typical{};
    Duration after{};
  };

  CriticalPath(const graph::TaskCatalog& catalog, const UsageEstimator& estimator)
      : catalog_(catalog), estimator_(estimator), steps_(catalog.steps().size()) {}

  /// Takes in what the estimator has learned. A step that nothing is known of counts as the longest.
  void update();
  const StepTimes& operator[](StepId step) const { return steps_[index_of(step)]; }

 private:
  const graph::TaskCatalog& catalog_;
  const UsageEstimator& estimator_;
  std::vector<StepTimes> steps_;
};

}  // namespace packrun::scheduler
