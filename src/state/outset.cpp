#include "packrun/state/outset.h"

#include "recall.h"
#include "resume.h"

namespace packrun {

Outset outset_of(const Workflow& workflow, const History& history) {
  const FileFinder files(workflow, workflow.environment);
  const auto measure = [files](const Catalog& catalog, TaskId task) {
    const TaskFiles paths = files.files_of(catalog, task);
    return print_inputs(paths.inputs, paths.outputs, ReadContents::no).size;
  };
  Outset outset{.model = Model(workflow.steps.size()), .measure_inputs = measure};
  const Resume resume(workflow, history, files, {}, outset.graph);
  teach(outset.model, workflow, history);
  return outset;
}

}  // namespace packrun
