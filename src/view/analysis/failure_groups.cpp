#include "view/analysis/workflow_status.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <tuple>

#include "packrun/view/logs.h"

namespace packrun::view {
namespace {

constexpr std::size_t kMaxLogsCompared = 200;

/// The text without what differs from task to task: the item's name, and numbers with their units.
std::string pattern_of(std::string_view text, std::string_view item) {
  const auto in_word = [](char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; };
  std::string pattern;
  while (!text.empty()) {
    const bool is_item = !item.empty() && text.starts_with(item) &&
                         (text.size() == item.size() || !in_word(text[item.size()]));
    std::size_t length = is_item ? item.size() : 0;
    while (length < text.size() && in_word(text[length])) ++length;
    const auto word = text.substr(0, std::max<std::size_t>(length, 1));
    if (is_item || word.find_first_of("0123456789") != std::string_view::npos) {
      if (pattern.ends_with("#.")) pattern.pop_back();
      if (!pattern.ends_with('#')) pattern += '#';
    } else {
      pattern += word;
    }
    text.remove_prefix(word.size());
  }
  return pattern;
}

/// Collects tasks under keys, in the order in which the keys first come.
template <class Key>
class FailureGrouper {
 public:
  void add(Key key, const TaskView& task) {
    const auto [place, is_new] = index_of_key_.try_emplace(std::move(key), groups_.size());
    if (is_new) groups_.emplace_back();
    FailureGroup& group = groups_[place->second];
    ++group.count;
    if (group.examples.size() < kMaxLogsCompared) group.examples.push_back(task);
  }

  std::vector<FailureGroup> take() { return std::move(groups_); }

 private:
  std::map<Key, std::size_t> index_of_key_;
  std::vector<FailureGroup> groups_;
};

/// "Exit status 1" has many causes, and the last line of the log usually names which.
std::vector<FailureGroup> split_by_log(const Snapshot& snapshot, const FailureGroup& group) {
  constexpr std::size_t kMaxCauses = 5;  // With more, the last lines are probably just output.
  FailureGrouper<std::string> causes;
  for (const TaskView& task : group.examples) {
    const auto last = last_lines(snapshot, task, 1);
    causes.add(last.empty() ? "" : pattern_of(last.front(), task.item), task);
  }
  auto parts = causes.take();
  return parts.size() <= kMaxCauses ? parts : std::vector{group};
}

bool exited_with_error(const TaskView& task) {
  return task.last != nullptr && task.last->ending == Ending::failed;
}

}  // namespace

std::string FailureGroup::title() const {
  const std::string others = count > 1 ? fmt::format(" and {} more", count - 1) : "";
  return fmt::format("{}{}: {}", examples.front().name(), others, examples.front().reason);
}

std::vector<FailureGroup> group_failures(const Snapshot& snapshot) {
  constexpr std::size_t kMaxGroups = 100;
  constexpr std::size_t kExamples = 10;
  constexpr std::size_t kLogLines = 8;
  FailureGrouper<std::tuple<const store::StepHistory*, std::int32_t, std::string>> reasons;
  for_each_task(snapshot, [&](const TaskView& task) {
    if (task.state != TaskState::failed) return;
    reasons.add(
        {task.step, exited_with_error(task) ? task.last->exit_code : -1, pattern_of(task.reason, task.item)},
        task);
  });

  std::vector<FailureGroup> groups;
  auto logs_left = static_cast<std::int64_t>(kMaxLogsCompared);
  for (auto& group : reasons.take()) {
    if (group.count > logs_left || !exited_with_error(group.examples.front())) {
      groups.push_back(std::move(group));
      continue;
    }
    logs_left -= group.count;
    for (auto& part : split_by_log(snapshot, group)) groups.push_back(std::move(part));
  }
  std::ranges::stable_sort(groups, [](const auto& a, const auto& b) { return a.count > b.count; });
  groups.resize(std::min(groups.size(), kMaxGroups));
  for (auto& group : groups) {
    group.examples.resize(std::min(group.examples.size(), kExamples));
    // A task that fits no node may have a log from a time when it did.
    const TaskView& first = group.examples.front();
    if (first.last != nullptr && first.last->ending != Ending::done)
      group.log = last_lines(snapshot, first, kLogLines);
  }
  return groups;
}

}  // namespace packrun::view
