#include "packrun/resume/plan_input.h"

#include "packrun/resume/retry_state.h"

namespace packrun::resume {

PlanInput plan_input(const workflow::Workflow& workflow, const store::History& history) {
  const FileFinder files(workflow, workflow.environment);
  return {ResumePlanner(workflow, history, files, {}).build_graph(), seed_estimator(workflow, history),
          [files](const graph::TaskCatalog& catalog, TaskId task) {
            const TaskFiles paths = files.files_of(catalog, task);
            return fingerprint_inputs(paths.inputs, paths.outputs, ReadContents::no).size;
          }};
}

}  // namespace packrun::resume
