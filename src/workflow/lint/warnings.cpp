#include "workflow/lint/lint.h"

#include <fmt/core.h>
#include <unistd.h>

#include <set>

#include "packrun/base/files.h"
#include "packrun/base/ranges.h"
#include "packrun/base/text.h"
#include "packrun/base/wildcards.h"
#include "packrun/workflow/set_relations.h"
#include "workflow/item_scope.h"
#include "workflow/lint/missing_after.h"
#include "workflow/sources/item_source.h"

namespace packrun::workflow {
namespace {

bool is_present(const Workflow& workflow, const std::string& path) {
  return access(resolve_path(workflow.folder, path).c_str(), F_OK) == 0;
}

/// Warns of `$(date)`, `${name:-default}` or `${name%.nii}`, where no shell will see it.
void warn_of_shell_syntax(const TableReader& entries, std::string_view key, std::string_view text) {
  for (auto at = text.find('$'); at != std::string_view::npos; at = text.find('$', at + 2)) {
    const auto rest = text.substr(at + 1);
    if (!rest.starts_with('(') && !rest.starts_with('{')) continue;
    if (rest.starts_with('{') && is_variable_name(rest.substr(1, rest.find('}') - 1))) continue;
    return entries.report().warn(
        entries.line(key), fmt::format("{} in `{}` stays as it is written", excerpt(text.substr(at)), key),
        "only $name and ${name} are expanded here; work it out in `setup` or `run`, or write $$ for a dollar "
        "sign");
  }
}

void warn_of_env(const TableReader& owner) {
  const auto env = owner.table("env");
  if (!env) return;
  for (const auto& value : env->all()) {
    warn_of_shell_syntax(*env, value.key, value.text);
    if (!contains(words("setup setup_timeout on_end max_failures lease"), value.key)) continue;
    env->report().warn(
        value.line, fmt::format("`{}` is only a variable here, since it is in {}", value.key, env->title()),
        "move it above that table's heading");
  }
}

/// What to write instead, if a source that gives one item seems meant to give many.
std::optional<std::string> fix_for_lone_item(const Workflow& workflow, const ItemSet& set,
                                             const TableReader& entries) {
  const ItemSource& source = *set.source;
  const std::string id(set.items.id(0));
  if (source.kind == SourceKind::range && parse_integer(source.text) > 1) {
    return fmt::format(R"(write "1-{0}" for {0} items, or "{0}-{0}" for just this one)", id);
  }
  if (source.kind == SourceKind::glob && !has_wildcards(source.text)) {
    const std::string path = resolve_path(workflow.folder, expand(source.text, workflow.environment).text);
    if (is_folder(path)) return "end the pattern in /* for what the folder holds";
  }
  if (source.kind != SourceKind::list || !entries.find("list")->is_scalar()) return std::nullopt;
  if (id.find_first_of(", ") != std::string::npos) return R"(write several ids as a list: ["a", "b"])";
  if (contains(id, '.') && is_present(workflow, id)) return "to read ids from the file, use `lines`";
  return std::nullopt;
}

void warn_of_sets(const Workflow& workflow, const SetAndStepTables& tables) {
  std::set<SetId> used;
  for (const auto& step : workflow.steps) {
    for (const SetId set : step.each) {
      for (const SetId above : lineage(workflow, set)) used.insert(above);
    }
  }
  // Each set comes after those that it is made from.
  for (std::size_t i = workflow.sets.size(); i-- > 0;) {
    const ItemSet& set = workflow.sets[i];
    if (!used.contains(id_at<SetId>(i))) continue;
    if (set.per) used.insert(*set.per);
    if (set.group) used.insert(*set.group);
    for (const SetLink& link : set.links) {
      if (link.kind == SetLink::Kind::refers) used.insert(link.to);
    }
  }
  for (std::size_t i = 0; i < workflow.sets.size(); ++i) {
    const ItemSet& set = workflow.sets[i];
    const TableReader& entries = tables.sets[i];
    if (!used.contains(id_at<SetId>(i))) {
      entries.report().warn(set.line, "no step runs on " + entries.title(),
                            fmt::format(R"(add each = "{}" to a step, or remove the set)", set.name));
    }
    if (set.per || set.items.size() != 1) continue;
    if (const auto fix = fix_for_lone_item(workflow, set, entries)) {
      entries.report().warn(set.source->line,
                            fmt::format("{} has the one item {}", entries.title(), excerpt(set.items.id(0))),
                            *fix);
    }
  }
}

/// Warns where a step reads a column that some group lacks, since its members differ in it.
void warn_of_group_columns(const Workflow& workflow, const Step& step, const TableReader& entries) {
  for (const SetId id : step.each) {
    const ItemSet& set = workflow.set(id);
    std::vector<std::string> needed = set.items.variable_names();
    std::erase_if(needed, [&](const std::string& name) { return !contains(step.mentioned, name); });
    Variables variables;
    for (std::uint32_t item = 0; set.group && !needed.empty() && item < set.items.size(); ++item) {
      variables.clear();
      set.items.append_variables(item, variables);
      std::erase_if(needed, [&](const std::string& name) {
        if (lookup(variables, name)) return false;
        entries.report().warn(
            entries.line("run"),
            fmt::format("{} uses ${}, which {} lacks, since its members differ in that column",
                        entries.title(), name, excerpt(set.items.id(item))),
            "make them agree, or add the column to `by`");
        return true;
      });
    }
  }
}

SetId first_grouped(const Workflow& workflow, SetId set) {
  const auto members = workflow.set(set).group;
  return members ? first_grouped(workflow, *members) : set;
}

/// Warns where two steps go by groupings of one set that cut across each other.
void warn_of_crossing_groups(const Workflow& workflow, const Step& step, const TableReader& entries) {
  for (const StepId parent : step.after) {
    const Step& other = workflow.step(parent);
    for (const SetId own : step.each) {
      for (const SetId theirs : other.each) {
        if (contains(other.each, own) || contains(step.each, theirs) ||
            first_grouped(workflow, own) != first_grouped(workflow, theirs) ||
            !shared_sets(workflow, {theirs}, {own}).front().empty())
          continue;
        entries.report().warn(
            entries.line("after"),
            fmt::format("each task of {} waits for all of `{}`, since the groups of [items.{}] and "
                        "[items.{}] cut across each other",
                        entries.title(), other.name(), workflow.set(own).name, workflow.set(theirs).name),
            "if each group of one should lie within a group of the other, check their rows");
      }
    }
  }
}

void warn_of_empty_input_list(const Workflow& workflow, const Step& step, const TableReader& entries) {
  const auto lists_some = [&](StepId parent) { return workflow.step(parent).command.listed_outputs() > 0; };
  if (!step.reads_input_list || std::ranges::any_of(step.after, lists_some)) return;
  entries.report().warn(
      entries.line("after"),
      fmt::format("$PACKRUN_INPUTS will be empty in {}, since the steps that it waits for have "
                  "no `outputs` or `temp`",
                  entries.title()),
      "list their files in `outputs`, a `metrics` file too");
}

void warn_of_missing_input(const Workflow& workflow, const Step& step, const TableReader& entries,
                           const std::string& input) {
  if (!step.after.empty() || !step.command.workdir.empty()) return;
  Environment environment;  // Item variables and the step's own may hide any other name.
  for (const auto& name : names_in(input)) {
    const auto value = lookup(workflow.environment, name);
    if (value && lookup(workflow.env, name) && !lookup(step.command.env, name)) environment[name] = *value;
  }
  const Expanded path = expand(input, environment);
  if (path.unset.empty() && !has_wildcards(path.text) && !is_present(workflow, path.text)) {
    entries.report().warn(entries.line("inputs"),
                          fmt::format("the input {} does not exist", excerpt(path.text)),
                          fmt::format("check the path, which starts at {}", excerpt(workflow.folder)));
  }
}

}  // namespace

void warn_of_likely_mistakes(const Workflow& workflow, const TableReader& top,
                             const SetAndStepTables& tables) {
  warn_of_env(top);
  warn_of_sets(workflow, tables);
  const MissingAfter missing_after(workflow);
  for (std::size_t i = 0; i < workflow.steps.size(); ++i) {
    const Step& step = workflow.steps[i];
    const TableReader& entries = tables.steps[i];
    warn_of_env(entries);
    warn_of_launchers(step, entries);
    warn_of_group_columns(workflow, step, entries);
    warn_of_crossing_groups(workflow, step, entries);
    for (const char* key : {"inputs", "outputs", "temp", "metrics", "if_exists", "code", "workdir", "log"}) {
      for (const auto& path : entries.list(key).value_or(std::vector<std::string>{}))
        warn_of_shell_syntax(entries, key, path);
    }
    missing_after.warn(id_at<StepId>(i), entries);
    for (const auto& input : step.command.inputs) {
      if (!missing_after.is_made_for(id_at<StepId>(i), input))
        warn_of_missing_input(workflow, step, entries, input);
    }
    warn_of_empty_input_list(workflow, step, entries);
  }
}

}  // namespace packrun::workflow
