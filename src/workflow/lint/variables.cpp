#include "workflow/lint/lint.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "packrun/base/ranges.h"
#include "packrun/base/text.h"
#include "packrun/workflow/bounds.h"
#include "packrun/workflow/load.h"
#include "packrun/workflow/shell_variables.h"
#include "workflow/item_scope.h"
#include "workflow/sources/item_source.h"

namespace packrun::workflow {
namespace {

constexpr std::array kParentLists{"PACKRUN_DONE", "PACKRUN_INPUTS"};

/// What to do about `name`, if it looks meant as an item variable that the step lacks.
std::optional<std::string> fix_for_item_variable(const Workflow& workflow, const ItemScope& scope,
                                                 const std::string& name) {
  const auto known = scope.names();
  const auto as_dollars = [](std::vector<std::string> names) {
    for (auto& variable : names) variable.insert(0, "$");
    return names;
  };
  if (contains(kArrayIndexes, name)) {
    return fmt::format(R"(use the item's variable, or set it for the step: env = {{ {} = "${}" }})", name,
                       known.empty() ? "index" : known.front());
  }
  // Any two short names are a letter apart.
  if (const auto guess = closest(name, known); guess && (name.size() > 2 || lower(name) == lower(*guess))) {
    return fmt::format("did you mean `${}`?", *guess);
  }
  for (const auto& set : workflow.sets) {
    if (const auto full = set.name + "_" + lower(name); std::binary_search(known.begin(), known.end(), full))
      return fmt::format("did you mean `${}`?", full);
    if (name != set.name && !name.starts_with(set.name + "_")) continue;
    if (!scope.provider(set.name)) return fmt::format(R"(add each = "{}" to the step)", set.name);
    return fmt::format("write ${{{}}}{} to join text on; otherwise {}", set.name,
                       name.substr(set.name.size()), suggest("", as_dollars(known), "item's variables"));
  }
  return std::nullopt;
}

void check_script(const Workflow& workflow, const Step& step, const ItemScope& scope,
                  const TableReader& entries, std::string_view key, const std::string& script) {
  const ShellVariables shell = scan_shell(script);
  for (const auto& name : shell.read) {
    if (contains(kParentLists, name) && step.after.empty() && !entries.has("after")) {
      entries.report().warn(
          entries.line(key),
          fmt::format("{} reads ${}, which only a step with `after` has", entries.title(), name),
          "name the steps that it gathers in `after`");
      continue;
    }
    const bool is_set = scope.provider(name) || shell.bound.contains(name) ||
                        lookup(step.command.env, name) || lookup(workflow.env, name) ||
                        workflow.environment.contains(name) || mentions(workflow.setup, name) ||
                        mentions(step.command.setup, name);
    if (const auto fix = is_set ? std::nullopt : fix_for_item_variable(workflow, scope, name)) {
      entries.report().warn(
          entries.line(key),
          fmt::format("`{}` in {} reads ${}, which its tasks do not have", key, entries.title(), name), *fix);
    }
  }
}

/// Warns of `$subject.path` where `$subject_path` is meant.
void check_dots(const ItemScope& scope, const TableReader& entries, std::string_view script) {
  for (const auto& name : scope.names()) {
    std::string dotted = name;
    const auto joint = dotted.find('_');
    if (joint == std::string::npos) continue;
    dotted[joint] = '.';
    if (!mentions(script, "$" + dotted) && !mentions(script, "${" + dotted)) continue;
    entries.report().warn(entries.line("run"),
                          fmt::format("{} in `run` is not a variable's name", excerpt(dotted)),
                          fmt::format("did you mean `${}`?", name));
  }
}

void check_placeholders(const ItemScope& scope, const TableReader& entries, std::string_view key,
                        std::string_view text) {
  for (const auto& name : scope.names()) {
    const auto at = text.find("{" + name + "}");
    if (at == std::string_view::npos || text.substr(0, at).ends_with('$') || name.size() <= 2) continue;
    entries.report().warn(entries.line(key), fmt::format("{{{}}} in `{}` is left as it is", name, key),
                          fmt::format("write ${{{}}} for the item's value", name));
  }
}

bool is_task_variable(const Step& step, std::string_view name) {
  constexpr std::array kAlways{"PACKRUN_TASK",         "PACKRUN_ATTEMPT",    "PACKRUN_NODE",
                               "PACKRUN_CPUS",         "PACKRUN_MEMORY_MB",  "CUDA_VISIBLE_DEVICES",
                               "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"};
  constexpr std::array kWithRanks{"PACKRUN_RANKS", "PACKRUN_HOSTFILE", "MASTER_ADDR", "MASTER_PORT"};
  return contains(kAlways, name) || (contains(kWithRanks, name) && step.command.has_ranks) ||
         (name == "PACKRUN_SCRATCH" && step.command.scratch) ||
         (contains(kParentLists, name) && !step.after.empty());
}

void check_path(const Workflow& workflow, const Step& step, const ItemScope& scope,
                const TableReader& entries, std::string_view key, const std::string& path) {
  check_placeholders(scope, entries, key, path);
  // An unset name, or shell syntax, leaves something other than plain text and has a warning of its own.
  const Expanded fixed = expand(path, [&](std::string_view name) {
    return scope.provider(name) || lookup(step.command.env, name) || name.starts_with("PACKRUN_")
               ? std::nullopt
               : lookup(workflow.environment, name);
  });
  const bool varies = !fixed.unset.empty() || contains(fixed.text, '$');
  if (step.each.empty() || path.empty() || varies || path == "/dev/null") return;
  entries.report().warn(entries.line(key),
                        fmt::format("every task of {} would write {}", entries.title(), excerpt(path)),
                        fmt::format("put ${} in the path", scope.names().front()));
}

/// Finds the names that values need and that nothing provides.
class UnsetNames {
 public:
  UnsetNames(const Workflow& workflow, const Environment& environment, Severity severity)
      : workflow_(workflow), environment_(environment), severity_(severity) {}

  Diagnostics find() {
    const ItemScope no_items(workflow_, {});
    for (const auto& [name, text] : workflow_.env) {
      for (const auto& needed : names_in(text)) {
        if (!is_known(needed) && needed != "PACKRUN_CPUS" && needed != "PACKRUN_MEMORY_MB")
          add(needed, no_items, {"env", name}, severity_);
      }
      defined_.insert(name);
    }
    for (const auto& step : workflow_.steps) check(step);
    return std::move(found_);
  }

 private:
  bool is_known(const std::string& name) const {
    return environment_.contains(name) || defined_.contains(name);
  }

  void check(const Step& step) {
    const ItemScope scope(workflow_, step.each);
    const protocol::StepCommand& command = step.command;
    std::set<std::string> settled;  // Set by the step's `env`, or reported already.
    const auto check_text = [&](const char* key, const std::string& text) {
      for (const auto& name : names_in(text)) {
        if (is_known(name) || scope.provider(name) || is_task_variable(step, name) ||
            !settled.insert(name).second)
          continue;
        add(name, scope, {"steps", step.name(), key}, command.setup.empty() ? severity_ : Severity::warning);
      }
    };
    for (const auto& [name, text] : command.env) {
      check_text("env", text);
      settled.insert(name);
    }
    check_text("workdir", command.workdir);
    check_text("log", command.log);
    for (const auto& path : command.inputs) check_text("inputs", path);
    for (std::size_t i = 0; i < command.outputs.size(); ++i)
      check_text(command.key_of_output(i), command.outputs[i]);
    for (const auto& path : step.if_exists) check_text("if_exists", path);
    if (!command.code_is_default) {
      for (const auto& path : command.code) check_text("code", path);
    }
    // Resources are settled before any `setup` has run.
    for (const auto& [key, text] : step.item_resources) {
      for (const auto& name : names_in(text)) {
        if (!workflow_.environment.contains(name) && !scope.provider(name))
          add(name, scope, {"steps", step.name(), key}, severity_);
      }
    }
  }

  void add(const std::string& name, const ItemScope& scope, const std::vector<std::string>& keys,
           Severity severity) {
    std::vector<std::string> defined(defined_.begin(), defined_.end());
    auto fix = fix_for_item_variable(workflow_, scope, name);
    if (fix && keys.front() == "env") fix = "[env] is the same for all tasks; move this to the step's `env`";
    if (const auto guess = closest(name, defined); !fix && guess && guess != name)
      fix = fmt::format("did you mean `${}`?", *guess);
    if (!fix && name == "PACKRUN_SCRATCH") fix = "use it in a step that has scratch = true";
    const std::vector<std::string> table(keys.begin(), keys.end() - 1);
    found_.push_back(
        {workflow_.file, line_of(keys),
         fmt::format("`{}` in [{}] needs ${}, which is not set", keys.back(), join(table, "."), name),
         fix.value_or("set it earlier in [env], or export it before packrun starts; $$ is a dollar sign"),
         severity});
  }

  /// Lines are looked up again here, since nothing else needs them after loading.
  std::uint32_t line_of(const std::vector<std::string>& keys) {
    if (!document_) document_ = parse_document(workflow_.text, workflow_.file);
    const TomlValue* value = &*document_;
    for (const auto& key : keys) {
      if (const TomlValue* child = value->find(key)) value = child;
    }
    return value->line;
  }

  const Workflow& workflow_;
  const Environment& environment_;
  Severity severity_;
  std::set<std::string> defined_;
  std::optional<TomlValue> document_;
  Diagnostics found_;
};

}  // namespace

void check_set_names(const Workflow& workflow, Reporter& report) {
  constexpr std::array kTaken{
      "PATH", "HOME",   "IFS",     "PWD",    "SHELL",  "USER",     "TMPDIR",          "UID", "EUID",
      "PPID", "RANDOM", "SECONDS", "GROUPS", "LINENO", "BASH_ENV", "LD_LIBRARY_PATH", "_"};
  std::map<std::string, const ItemSet*> owners;
  for (const auto& set : workflow.sets) {
    if (!is_variable_name(set.name) || set.name.size() > bounds::kNameLength) {
      report.error(
          set.line,
          fmt::format("{} cannot be an item set's name, which is also a variable's", excerpt(set.name)),
          "use up to 100 letters, digits and _, and no digit first");
      continue;
    }
    if (set.name.starts_with("PACKRUN") || contains(kTaken, set.name)) {
      report.error(set.line,
                   fmt::format("the items would replace ${}, which has a meaning already", set.name),
                   "rename the set");
    }
    auto variables = built_in_variables(set);
    variables.insert(variables.end(), set.items.variable_names().begin(), set.items.variable_names().end());
    for (const auto& name : std::set(variables.begin(), variables.end())) {
      const auto [owner, is_new] = owners.emplace(name, &set);
      if (!is_new) {
        report.error(
            set.line,
            fmt::format("[items.{}] and [items.{}] both give ${}", owner->second->name, set.name, name),
            "rename one of the sets");
      } else if (lookup(workflow.env, name)) {
        report.error(set.line, fmt::format("[items.{}] and [env] both give ${}", set.name, name),
                     "rename one of them");
      }
    }
  }
}

void check_item_variables(const Workflow& workflow, const Step& step, const TableReader& entries) {
  if (step.each.empty() && entries.has("each")) return;  // A wrong `each` has been reported.
  const ItemScope scope(workflow, step.each);
  check_script(workflow, step, scope, entries, "run", step.command.run);
  check_script(workflow, step, scope, entries, "finally", step.command.finally);
  check_dots(scope, entries, step.command.run);
  check_placeholders(scope, entries, "run", step.command.run);
  for (const auto& path : step.command.inputs) check_placeholders(scope, entries, "inputs", path);
  for (const auto& path : step.if_exists) check_placeholders(scope, entries, "if_exists", path);
  for (std::size_t i = 0; i < step.command.outputs.size(); ++i)
    check_path(workflow, step, scope, entries, step.command.key_of_output(i), step.command.outputs[i]);
  check_path(workflow, step, scope, entries, "log", step.command.log);
}

Diagnostics find_unset_names(const Workflow& workflow, const Environment& environment, Severity severity) {
  return UnsetNames(workflow, environment, severity).find();
}

}  // namespace packrun::workflow
