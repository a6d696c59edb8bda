#pragma once

#include <vector>

#include "packrun/resume/resume_planner.h"
#include "packrun/scheduler/scheduler.h"

// What earlier attempts mean for those to come.
namespace packrun::resume {

/// An estimator that has seen each step's latest attempts.
scheduler::UsageEstimator seed_estimator(const workflow::Workflow& workflow, const store::History& history);

/// Tells the scheduler of the earlier attempts of those of these tasks that are not done.
void restore_retry_state(scheduler::Scheduler& scheduler, ResumePlanner& planner,
                         const std::vector<graph::TaskRange>& ranges);

/// What a task's unfinished attempts mean now that its files have been examined.
struct AttemptsVerdict {
  std::optional<Hash> inputs;  ///< For Scheduler::checked_attempts().
  std::optional<Doubt> doubt;  ///< For its result, if it goes on.
};
AttemptsVerdict judge_attempts(ResumePlanner& planner, const graph::TaskCatalog& catalog, TaskId task,
                               UnfinishedAttempts& attempts);

/// Adds an attempt that did not succeed, which followed those that are already in `state`.
void update_retry_state(scheduler::RetryState& state, const scheduler::UsageEstimator& estimator, StepId step,
                        const workflow::DeclaredResources& declared, const scheduler::Observation& seen,
                        Bytes gpu_budget);

}  // namespace packrun::resume
