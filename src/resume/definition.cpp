#include "packrun/resume/definition.h"

#include "packrun/base/encoding.h"
#include "packrun/base/files.h"
#include "packrun/base/ranges.h"

namespace packrun::resume {
namespace {

using workflow::Item;
using workflow::Workflow;

Hash hash_variable(const std::pair<std::string, std::string>& variable) {
  return hash_text(variable.second, hash_text(variable.first));
}

std::vector<std::string> essential_variables(const Workflow& workflow, const workflow::ItemSet& set) {
  std::vector<std::string> names = set.items.variable_names();
  std::erase_if(names, [&](const std::string& name) { return workflow::is_incidental(workflow, name); });
  return names;
}

template <class Change>
std::vector<Item> with_paths(const Workflow& workflow, SetId set, std::vector<Item> items, Change change) {
  const std::string path_name = workflow.set(set).name + "_path";
  if (!workflow::is_incidental(workflow, path_name)) return items;
  for (Item& item : items) {
    for (auto& [name, value] : item.variables) {
      if (name == path_name) change(value);
    }
  }
  return items;
}

}  // namespace

std::vector<store::StepRecord> step_records(const graph::TaskCatalog& catalog) {
  const Workflow& workflow = catalog.workflow();
  std::vector<store::StepRecord> records;
  for (const graph::GraphStep& graph_step : catalog.steps()) {
    store::StepRecord record{.name = graph_step.name,
                             .is_expansion = graph_step.expands.has_value(),
                             .when_ended = graph_step.when_ended};
    for (const SetId set : graph_step.each) record.each.push_back(workflow.set(set).name);
    for (const StepId parent : graph_step.after) {
      if (!contains(record.after, catalog.step(parent).name)) {
        record.after.push_back(catalog.step(parent).name);
      }
    }
    if (!graph_step.expands) {
      const workflow::Step& step = workflow.steps[records.size()];
      for (const SetId set : graph_step.sets) {
        for (std::string& name : essential_variables(workflow, workflow.set(set))) {
          record.variables.push_back(std::move(name));
        }
      }
      record.run = step.command.run;
      record.setup = step.command.setup;
      record.env = step.command.env;
      record.cpus = step.resources.cpus;
      record.gpus = step.resources.gpus;
      record.memory = step.resources.memory;
      record.time = step.resources.time;
      record.resumable = step.command.resumable;
    }
    records.push_back(std::move(record));
  }
  return records;
}

Hash hash_variables(const graph::TaskCatalog& catalog, TaskId task, const std::vector<std::string>& covered) {
  const graph::GraphStep& graph_step = catalog.step(task.step);
  if (covered.empty() && !graph_step.grows) return 0;
  const Workflow& workflow = catalog.workflow();
  Hash sum = 0;
  // Each set's own name comes before its further variables.
  auto set = graph_step.sets.begin();
  bool is_deferred = false;
  for (const auto& variable : catalog.variables(task)) {
    if (set != graph_step.sets.end() && variable.first == workflow.set(*set).name) {
      is_deferred = workflow.set(*set++).deferred;
    } else if (is_deferred ? !workflow::is_incidental(workflow, variable.first)
                           : contains(covered, variable.first)) {
      sum += hash_variable(variable);
    }
  }
  return sum;
}

Hash workflow_digest(const Workflow& workflow) {
  std::string text = encode(workflow.env);
  for (const workflow::Limit& limit : workflow.limits) Encoder{text}(limit.name, limit.count);
  for (const workflow::Step& step : workflow.steps) {
    const protocol::StepCommand& command = step.command;
    Encoder{text}(command.name, command.run, command.setup, command.env, step.each, step.after,
                  step.when_ended);
  }
  for (const workflow::ItemSet& set : workflow.sets) {
    const std::vector<std::string> essential = essential_variables(workflow, set);
    Hash sum = set.deferred ? set.source_text : 0;
    Variables variables;
    for (std::uint32_t item = 0; item < set.items.size(); ++item) {
      variables.clear();
      if (!essential.empty()) set.items.append_variables(item, variables);
      Hash own = 0;
      for (const auto& variable : variables) {
        if (contains(essential, variable.first)) own += hash_variable(variable);
      }
      sum += hash_text(set.items.id(item), own);
    }
    Encoder{text}(set.name, sum);
  }
  return hash_text(text);
}

std::vector<Item> portable_items(const Workflow& workflow, SetId set, std::vector<Item> items) {
  const std::string prefix = workflow.folder + "/";
  return with_paths(workflow, set, std::move(items), [&](std::string& path) {
    if (path.starts_with(prefix)) path.replace(0, prefix.size(), "./");
  });
}

std::vector<Item> placed_items(const Workflow& workflow, SetId set, std::vector<Item> items) {
  return with_paths(workflow, set, std::move(items), [&](std::string& path) {
    if (path.starts_with("./")) path.replace(0, 1, workflow.folder);
  });
}

FileFinder::FileFinder(const Workflow& workflow, Environment environment)
    : environment_(std::move(environment)) {
  expand_into(environment_, workflow.env);
}

TaskFiles FileFinder::files_of(const graph::TaskCatalog& catalog, TaskId task) const {
  const Workflow& workflow = catalog.workflow();
  const protocol::StepCommand& command = workflow.step(task.step).command;
  Variables known = catalog.variables(task);
  known.emplace_back("PACKRUN_TASK", catalog.name(task));
  for (const auto& [name, text] : command.env) {
    Expanded value = expand(text, environment_, known);
    if (value.unset.empty()) known.emplace_back(name, std::move(value.text));
  }
  const auto resolve = [&](const std::vector<std::string>& written) {
    std::vector<std::string> paths;
    for (const std::string& text : written) {
      const Expanded path = expand(text, environment_, known);
      if (path.unset.empty()) paths.push_back(resolve_path(workflow.folder, path.text));
    }
    return paths;
  };
  TaskFiles files{resolve(command.inputs), resolve(command.outputs)};
  files.knows_inputs = files.inputs.size() == command.inputs.size();
  return files;
}

}  // namespace packrun::resume
