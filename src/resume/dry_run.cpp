#include "packrun/resume/dry_run.h"

#include <fmt/core.h>

#include "packrun/base/text.h"
#include "packrun/resume/retry_state.h"

namespace packrun::resume {

DryRun dry_run(const workflow::Workflow& workflow, const store::History& history, const Selection& selection,
               const std::function<void(std::string_view)>& visit_pending) {
  const FileFinder files(workflow, workflow.environment);
  ResumePlanner planner(workflow, history, files, {.selection = selection});
  const graph::TaskGraph graph = planner.build_graph();
  for (const graph::TaskRange& range : graph.catalog().ranges()) {
    if (!visit_pending || graph.catalog().step(range.step).expands) continue;
    for (const TaskId task : range) {
      if (graph.is_selected(task) && graph.phase(task) <= graph::TaskPhase::ready)
        visit_pending(graph.catalog().name(task));
    }
  }
  return {scheduler::count_backlog(graph, seed_estimator(workflow, history)), planner.reruns(graph)};
}

std::string to_string(const RerunGroup& group) {
  const bool one = group.count == 1;
  std::string text = printable(group.example);
  if (!one) text += fmt::format(" and {} of its step", count_of(group.count - 1, "other done task"));
  text += one ? " runs again" : " run again";
  if (group.cause != RerunCause::parents) return text + ": " + printable(group.reason);
  return text + fmt::format(" if the tasks that {} for end with new results", one ? "it waits" : "they wait");
}

PlanInput plan_input(const workflow::Workflow& workflow, const store::History& history) {
  const FileFinder files(workflow, workflow.environment);
  return {ResumePlanner(workflow, history, files, {}).build_graph(), seed_estimator(workflow, history),
          [files](const graph::TaskCatalog& catalog, TaskId task) {
            const TaskFiles paths = files.files_of(catalog, task);
            return fingerprint_inputs(paths.inputs, paths.outputs, ReadContents::no).size;
          }};
}

}  // namespace packrun::resume
