#include "packrun/resume/dry_run.h"

#include <fmt/core.h>

#include "packrun/base/text.h"
#include "packrun/resume/resume_planner.h"
#include "packrun/resume/retry_state.h"

namespace packrun::resume {

DryRun dry_run(const workflow::Workflow& workflow, const store::History& history, const Selection& selection,
               const std::function<void(std::string_view)>& visit_pending) {
  const FileFinder files(workflow, workflow.environment);
  std::unique_ptr<graph::TaskGraph> graph;
  const ResumePlanner resume(workflow, history, files, {.selection = selection}, graph);
  scheduler::UsageEstimator model(workflow.steps.size());
  seed_estimator(model, workflow, history);
  for (const graph::TaskRange& span : graph->catalog().ranges()) {
    if (!visit_pending || graph->catalog().step(span.step).expands) continue;
    for (TaskId task{span.step, 0}; task.index < span.end; ++task.index) {
      if (graph->is_selected(task) && graph->phase(task) <= graph::TaskPhase::ready) {
        visit_pending(graph->catalog().name(task));
      }
    }
  }
  return {scheduler::count_backlog(*graph, model), resume.reruns()};
}

std::string to_string(const RerunGroup& redo) {
  const bool one = redo.count == 1;
  std::string text = printable(redo.example);
  if (!one) text += fmt::format(" and {} of its step", count_of(redo.count - 1, "other done task"));
  text += one ? " runs again" : " run again";
  if (redo.reason != kParentsChanged) return text + ": " + printable(redo.reason);
  return text + fmt::format(" if the tasks that {} for end with new results", one ? "it waits" : "they wait");
}

}  // namespace packrun::resume
