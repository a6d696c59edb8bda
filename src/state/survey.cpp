#include "packrun/state/survey.h"

#include <fmt/core.h>

#include "packrun/base/text.h"
#include "recall.h"
#include "resume.h"

namespace packrun {

Survey survey(const Workflow& workflow, const History& history, const Selection& selection,
              const std::function<void(std::string_view)>& visit_pending) {
  const FileFinder files(workflow, workflow.environment);
  std::unique_ptr<Graph> graph;
  const Resume resume(workflow, history, files, {.selection = selection}, graph);
  Model model(workflow.steps.size());
  teach(model, workflow, history);
  for (const Span& span : graph->catalog().spans()) {
    if (!visit_pending || graph->catalog().stage(span.step).reads) continue;
    for (TaskId task{span.step, 0}; task.index < span.end; ++task.index) {
      if (graph->wanted(task) && graph->progress(task) <= Progress::ready) {
        visit_pending(graph->catalog().name(task));
      }
    }
  }
  return {count_backlog(*graph, model), resume.redos()};
}

std::string to_string(const Redo& redo) {
  const bool one = redo.count == 1;
  std::string text = printable(redo.example);
  if (!one) text += fmt::format(" and {} of its step", count_of(redo.count - 1, "other done task"));
  text += one ? " runs again" : " run again";
  if (redo.reason != kParentsChanged) return text + ": " + printable(redo.reason);
  return text + fmt::format(" if the tasks that {} for end with new results", one ? "it waits" : "they wait");
}

}  // namespace packrun
