#include "controller/remote_paths.h"

#include <algorithm>

#include "packrun/base/ranges.h"
#include "packrun/base/text.h"
#include "packrun/workflow/shell_words.h"

namespace packrun::controller {
namespace {

/// The working folder, and the words of a command that may be paths outside it.
std::vector<std::string> paths_named_by(const protocol::StepCommand& step) {
  std::vector<std::string> paths{"."};
  const auto offer = [&](const std::string& word) {
    // As in `--out=results/a`.
    const std::string path = word.substr(word.find('=') + 1);
    if (contains_any(path, {"/", "$"}) && !contains_any(path, {" ", "\n"}) && !contains(paths, path))
      paths.push_back(path);
  };
  for (const workflow::ShellCommand& command :
       workflow::split_script(step.run + "\n" + step.finally).commands) {
    std::ranges::for_each(command.words, offer);
    std::ranges::for_each(command.outputs, offer);
    offer(command.input);
  }
  return paths;
}

void remove_repeats(std::vector<protocol::RemotePath>& paths) {
  const auto key = [](const protocol::RemotePath& each) {
    return std::pair<const std::string&, bool>(each.path, !each.whole_tree);
  };
  std::ranges::sort(paths, {}, key);
  const auto same_path = [](const auto& a, const auto& b) { return a.path == b.path; };
  paths.erase(std::unique(paths.begin(), paths.end(), same_path), paths.end());
}

}  // namespace

RemotePaths::RemotePaths(const graph::TaskGraph& graph, const resume::FileFinder& files)
    : graph_(graph),
      files_(files),
      named_(transformed(graph.catalog().workflow().steps,
                         [](const workflow::Step& step) { return paths_named_by(step.command); })) {}

void RemotePaths::add(TaskId task, bool is_parent, std::vector<protocol::RemotePath>& paths) const {
  const graph::TaskCatalog& catalog = graph_.catalog();
  if (catalog.step(task.step).expands) return;
  resume::TaskFiles declared = files_.files_of(catalog, task);
  for (std::string& output : declared.outputs) paths.push_back({std::move(output), true});
  for (std::string& path : files_.known_parts(catalog, task, named_[index_of(task.step)]))
    paths.push_back({std::move(path)});
  if (is_parent) return;
  for (std::string& input : declared.inputs) paths.push_back({std::move(input)});
}

std::vector<protocol::RemotePath> RemotePaths::of(TaskId task, bool is_first_attempt) const {
  constexpr std::size_t kMostAncestors = 16;
  std::vector<TaskId> above = graph_.single_parents(task);
  if (above.empty() && is_first_attempt && !graph_.gathers(task.step)) return {};
  for (std::size_t next = 0; next < above.size() && above.size() < kMostAncestors; ++next) {
    for (const TaskId parent : graph_.single_parents(above[next])) {
      if (!contains(above, parent)) above.push_back(parent);
    }
  }
  std::vector<protocol::RemotePath> paths;
  add(task, false, paths);
  for (const TaskId ancestor : above) add(ancestor, true, paths);
  remove_repeats(paths);
  return paths;
}

std::vector<protocol::RemotePath> RemotePaths::of_gathered(TaskId task) const {
  std::vector<protocol::RemotePath> paths;
  for (const TaskId parent : graph_.gathered(task)) add(parent, true, paths);
  remove_repeats(paths);
  return paths;
}

}  // namespace packrun::controller
