#include "packrun/resume/plan_input.h"

#include "packrun/resume/resume_planner.h"
#include "packrun/resume/retry_state.h"

namespace packrun::resume {

PlanInput plan_input(const workflow::Workflow& workflow, const store::History& history) {
  const FileFinder files(workflow, workflow.environment);
  const auto measure = [files](const graph::TaskCatalog& catalog, TaskId task) {
    const TaskFiles paths = files.files_of(catalog, task);
    return fingerprint_inputs(paths.inputs, paths.outputs, ReadContents::no).size;
  };
  PlanInput outset{.estimator = scheduler::UsageEstimator(workflow.steps.size()), .measure_inputs = measure};
  const ResumePlanner resume(workflow, history, files, {}, outset.graph);
  seed_estimator(outset.estimator, workflow, history);
  return outset;
}

}  // namespace packrun::resume
