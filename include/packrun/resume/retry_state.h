#pragma once

#include <vector>

#include "packrun/resume/resume_planner.h"
#include "packrun/scheduler/scheduler.h"

// What earlier attempts mean for those to come.
namespace packrun::resume {

/// Shows the model each step's latest attempts.
void seed_estimator(scheduler::UsageEstimator& model, const workflow::Workflow& workflow,
                    const store::History& history);

/// Tells the scheduler of the earlier attempts of the tasks in `spans` that are not done.
void restore_retry_state(scheduler::Scheduler& scheduler, const scheduler::UsageEstimator& model,
                         ResumePlanner& resume, const std::vector<graph::TaskRange>& spans);

/// Adds an attempt that did not succeed, which followed those already in `past`.
void update_retry_state(scheduler::RetryState& past, const scheduler::UsageEstimator& model, StepId step,
                        const workflow::DeclaredResources& needs, const scheduler::Observation& seen,
                        Bytes gpu_budget);

}  // namespace packrun::resume
