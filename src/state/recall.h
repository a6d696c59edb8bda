#pragma once

#include <vector>

#include "packrun/schedule/scheduler.h"
#include "resume.h"

// What earlier attempts mean for those to come.
namespace packrun {

/// Shows the model each step's latest attempts.
void teach(Model& model, const Workflow& workflow, const History& history);

/// Tells the scheduler of the earlier attempts of the tasks in `spans` that are not done.
void recall(Scheduler& scheduler, const Model& model, Resume& resume, const std::vector<Span>& spans);

/// Adds an attempt that did not succeed, which followed those already in `past`.
void extend_past(Past& past, const Model& model, StepId step, const Needs& needs, const Observation& seen,
                 Bytes gpu_budget);

}  // namespace packrun
