#include <fmt/core.h>

#include <algorithm>

#include "packrun/base/ranges.h"
#include "packrun/base/text.h"
#include "packrun/resume/dry_run.h"

namespace packrun::resume {
namespace {

bool has_unmentioned_column(const workflow::Workflow& workflow, const workflow::Step& step) {
  for (const SetId each : step.each) {
    for (std::optional<SetId> set = each; set; set = workflow.set(*set).per) {
      const auto is_unmentioned = [&](const std::string& name) {
        return !contains(step.mentioned, name) && !workflow::is_incidental(workflow, name);
      };
      if (std::ranges::any_of(workflow.set(*set).items.variable_names(), is_unmentioned)) return true;
    }
  }
  return false;
}

std::string hint(const std::vector<std::string>& steps, std::string_view advice) {
  const auto quoted = transformed(steps, [](const std::string& name) { return "`" + name + "`"; });
  return fmt::format("To save such work next time, give {} {}", join(quoted, ", "), advice);
}

}  // namespace

std::vector<std::string> hints_for(const workflow::Workflow& workflow,
                                   const std::vector<RerunGroup>& reruns) {
  std::vector<std::string> without_params, without_comparing;
  const auto add_once = [](std::vector<std::string>& steps, const std::string& name) {
    if (!contains(steps, name)) steps.push_back(name);
  };
  for (const RerunGroup& group : reruns) {
    const workflow::Step* step = find_by(workflow.steps, group.step, &workflow::Step::name);
    if (step == nullptr) continue;
    if (group.cause == RerunCause::unmentioned_env ||
        (group.cause == RerunCause::item_variable && !step->params &&
         has_unmentioned_column(workflow, *step)))
      add_once(without_params, step->name());
    for (const StepId id : group.cause == RerunCause::parents ? step->after : std::vector<StepId>{}) {
      const protocol::StepCommand& parent = workflow.step(id).command;
      if (!parent.outputs.empty() && !parent.compare_outputs &&
          find_by(reruns, parent.name, &RerunGroup::step) != nullptr)
        add_once(without_comparing, parent.name);
    }
  }
  std::vector<std::string> hints;
  if (!without_params.empty())
    hints.push_back(
        hint(without_params, "`params`: the [env] names and columns that it reads without mentioning them"));
  if (!without_comparing.empty())
    hints.push_back(
        hint(without_comparing, "`compare_outputs = true`, if later steps read only its outputs"));
  return hints;
}

}  // namespace packrun::resume
