#include "workflow/item_scope.h"

#include <algorithm>

#include "packrun/base/ranges.h"
#include "workflow/sources/item_source.h"

namespace packrun::workflow {
namespace {

bool command_mentions(const protocol::StepCommand& command, std::string_view name) {
  std::vector<std::string_view> texts{command.run, command.setup, command.finally, command.workdir,
                                      command.log};
  texts.insert(texts.end(), command.inputs.begin(), command.inputs.end());
  texts.insert(texts.end(), command.outputs.begin(), command.outputs.end());
  for (const auto& variable : command.env) texts.emplace_back(variable.second);
  return std::ranges::any_of(texts, [&](std::string_view text) { return mentions(text, name); });
}

}  // namespace

std::vector<SetId> lineage(const Workflow& workflow, SetId set) {
  std::vector<SetId> sets{set};
  for (auto above = workflow.set(set).per; above; above = workflow.set(*above).per) sets.push_back(*above);
  return sets;
}

ItemScope::ItemScope(const Workflow& workflow, const std::vector<SetId>& sets) {
  for (const SetId given : sets) {
    for (const SetId id : lineage(workflow, given)) {
      const ItemSet& set = workflow.set(id);
      for (const auto& name : built_in_variables(set)) known_.emplace(name, given);
      for (const auto& name : set.items.variable_names()) known_.emplace(name, given);
      if (set.items.size() == 0 && (!set.source || set.source->has_columns()))
        prefixes_.emplace(set.name + "_", given);
    }
  }
}

std::optional<SetId> ItemScope::provider(std::string_view variable) const {
  if (const auto found = known_.find(variable); found != known_.end()) return found->second;
  for (const auto& [prefix, set] : prefixes_) {
    if (variable.starts_with(prefix)) return set;
  }
  return std::nullopt;
}

std::vector<std::string> ItemScope::names() const {
  return transformed(known_, [](const auto& entry) { return entry.first; });
}

bool is_incidental(const Workflow& workflow, std::string_view variable) {
  for (const auto& set : workflow.sets) {
    if (variable == set.name) return false;
    if (!variable.starts_with(set.name)) continue;
    const auto suffix = variable.substr(set.name.size());
    const auto built_in = built_in_variables(set);
    if ((suffix == "_path" || suffix == "_index") && contains(built_in, variable)) return true;
  }
  bool is_resource = false;
  for (const auto& step : workflow.steps) {
    if (command_mentions(step.command, variable)) return false;
    for (const auto& resource : step.item_resources) is_resource |= mentions(resource.second, variable);
  }
  return is_resource;
}

}  // namespace packrun::workflow
