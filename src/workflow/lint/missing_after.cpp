#include "workflow/lint/missing_after.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "packrun/base/ranges.h"
#include "packrun/base/text.h"
#include "packrun/base/wildcards.h"
#include "packrun/workflow/shell_words.h"

namespace packrun::workflow {
namespace {

/// The same text for the usual ways of writing one path.
std::string plain_path(std::string_view path) {
  std::string plain;
  for (std::size_t at = 0; at < path.size(); ++at) {
    const std::size_t end = path.substr(at).starts_with("${") ? path.find('}', at) : std::string_view::npos;
    if (end == std::string_view::npos) {
      plain += path[at];
    } else {
      plain.append("$").append(path.substr(at + 2, end - at - 2));
      at = end;
    }
  }
  for (const std::string_view here : {"./", "$PWD/"}) {
    if (plain.starts_with(here)) plain.erase(0, here.size());
  }
  if (plain.size() > 1 && plain.ends_with('/')) plain.pop_back();
  return plain;
}

/// Whether the command has the path as a whole word, or as an option's value. Unlike paths_in(), it also
/// looks in quoted code and here-documents, since a deleted file is worth a false alarm.
bool names_path(std::string_view command, std::string_view path) {
  const auto is_edge = [&](std::size_t at) {
    return at >= command.size() || contains(std::string_view("\"' \t\n;()<>|&="), command[at]);
  };
  for (std::size_t at = command.find(path); at != std::string_view::npos; at = command.find(path, at + 1)) {
    if ((at == 0 || is_edge(at - 1)) && is_edge(at + path.size())) return true;
  }
  return false;
}

/// The words of a script that look like the paths of files. Those after a `cd` could be anywhere.
std::vector<std::string> paths_in(std::string_view script) {
  std::vector<std::string> paths;
  for (ShellCommand& command : split_script(script).commands) {
    if (!command.words.empty() && (command.words.front() == "cd" || command.words.front() == "pushd")) break;
    command.words.push_back(command.input);
    for (const std::string_view word : command.words) {
      if (word.find_first_of("./") != std::string_view::npos)
        paths.push_back(plain_path(word.substr(word.find('=') + 1)));
    }
  }
  return paths;
}

}  // namespace

MissingAfter::MissingAfter(const Workflow& workflow) : workflow_(workflow) {
  for (std::size_t i = 0; i < workflow.steps.size(); ++i) {
    const protocol::StepCommand& command = workflow.steps[i].command;
    for (const std::string& output : command.outputs) {
      if (output != "/dev/null") writers_.emplace(plain_path(output), id_at<StepId>(i));
    }
    if (command.has_temp()) with_temp_.push_back(id_at<StepId>(i));
  }
}

std::vector<MissingAfter::Output> MissingAfter::outputs_at(const std::string& path) const {
  std::vector<Output> found;
  for (std::size_t end = path.size(); end != std::string::npos && end > 0; end = path.rfind('/', end - 1)) {
    if (const auto at = writers_.find(path.substr(0, end)); at != writers_.end())
      found.push_back({at->first, at->second});
  }
  return found;
}

std::vector<MissingAfter::Output> MissingAfter::outputs_starting(const std::string& start) const {
  // A folder that very many steps write in must not cost each of them that much.
  constexpr std::size_t kMost = 100;
  std::vector<Output> found;
  for (auto at = writers_.lower_bound(start);
       at != writers_.end() && at->first.starts_with(start) && found.size() < kMost; ++at)
    found.push_back({at->first, at->second});
  return found;
}

std::vector<MissingAfter::Output> MissingAfter::outputs_for(StepId id, const std::string& input) const {
  const std::string path = plain_path(input);
  std::vector<Output> found = outputs_at(path);
  for (const Output& output : outputs_starting(path + '/')) found.push_back(output);
  std::erase_if(found, [&](const Output& output) {
    if (output.writer == id) return true;
    if (output.path == path) return false;
    // A step may write beside its own inputs, and a later step beside this one's.
    const protocol::StepCommand& other = workflow_.step(output.writer).command;
    return other.workdir != workflow_.step(id).command.workdir || contains(other.inputs, input) ||
           waits_for(output.writer, id);
  });
  return found;
}

/// A folder in a command is not taken for the outputs in it, since most such commands write there.
std::vector<MissingAfter::Output> MissingAfter::outputs_named_by(const std::string& word) const {
  if (!has_wildcards(word)) return outputs_at(word);
  std::vector<Output> found = outputs_starting(literals_of(word).front());
  std::erase_if(found, [&](const Output& output) {
    return std::ranges::count(word, '/') != std::ranges::count(output.path, '/') ||
           !wildcard_match(word, output.path);
  });
  return found;
}

/// Directly or through other steps.
bool MissingAfter::waits_for(StepId step, StepId other) const {
  const std::vector<StepId>& after = workflow_.step(step).after;
  if (std::ranges::binary_search(after, other)) return true;
  std::set<StepId> ahead(after.begin(), after.end());
  while (!ahead.empty() && *ahead.rbegin() > other) {
    const auto& further = workflow_.step(ahead.extract(*ahead.rbegin()).value()).after;
    ahead.insert(further.begin(), further.end());
  }
  return ahead.contains(other);
}

/// Only the steps that name a step in `after` keep its `temp` from being deleted.
void MissingAfter::warn_of_temp(StepId id, const TableReader& entries) const {
  const Step& step = workflow_.step(id);
  for (const StepId writer : with_temp_) {
    const protocol::StepCommand& other = workflow_.step(writer).command;
    if (writer == id || std::ranges::binary_search(step.after, writer)) continue;
    for (std::size_t output = 0; output < other.outputs.size(); ++output) {
      const std::string& path = other.outputs[output];
      if (!other.is_temp(output) ||
          !(names_path(step.command.run, path) || contains(step.command.inputs, path)))
        continue;
      entries.report().warn(
          entries.line("after"),
          fmt::format("{} uses {}, which is `temp` of `{}` and may be deleted before it runs",
                      entries.title(), excerpt(path), other.name),
          fmt::format(R"(add "{}" to its `after`)", other.name));
    }
  }
}

void MissingAfter::warn(StepId id, const TableReader& entries) const {
  warn_of_temp(id, entries);
  const Step& step = workflow_.step(id);
  std::set<StepId> warned_of{id};
  const auto warn_once = [&](const char* key, const char* verb, std::string_view path, const Output& output) {
    if (!warned_of.insert(output.writer).second) return;
    const std::string& name = workflow_.step(output.writer).name();
    entries.report().warn(
        entries.line(key),
        fmt::format("{} {} {}, but does not wait for `{}`, which writes {}", entries.title(), verb,
                    excerpt(path), name, plain_path(path) == output.path ? "it" : excerpt(output.path)),
        fmt::format(R"(add after = "{}"; only `after` puts steps in order)", name));
  };
  const auto check_declared = [&](const char* key, const std::string& path) {
    for (const Output& output : outputs_for(id, path)) {
      if (!waits_for(id, output.writer)) warn_once(key, "reads", path, output);
    }
  };
  for (const std::string& path : step.command.inputs) check_declared("inputs", path);
  for (const std::string& path : step.if_exists) check_declared("if_exists", path);
  const std::vector<std::string> own = transformed(step.command.outputs, plain_path);
  for (const std::string& path : paths_in(step.command.run)) {
    if (contains(own, path)) continue;
    for (const Output& output : outputs_named_by(path)) {
      if (!contains(own, output.path) &&
          workflow_.step(output.writer).command.workdir == step.command.workdir &&
          !are_in_order(id, output.writer))
        warn_once("run", "uses", path, output);
    }
  }
}

}  // namespace packrun::workflow
