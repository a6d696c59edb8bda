#include "packrun/view/snapshot.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "packrun/base/text.h"

namespace packrun::view {
namespace {

/// State folders may come from a later version that knows more values.
template <class Enum, std::size_t Count>
std::string_view pick(const std::array<std::string_view, Count>& names, Enum value) {
  return index_of(value) < Count ? names[index_of(value)] : "unknown";
}

[[noreturn]] void refuse_task(const Snapshot& snapshot, std::string_view name,
                              const store::StepHistory* step) {
  constexpr std::uint32_t kMostCompared = 5000;
  const auto slash = name.find('/');
  std::string problem = fmt::format("there is no task '{}'", printable(name));
  std::optional<std::string> guess;
  if (step == nullptr) {
    std::vector<std::string> steps;
    for (const auto& known : snapshot.history.steps) steps.push_back(known.name);
    guess = closest(name.substr(0, slash), steps);
    if (guess && slash != std::string_view::npos) guess->append(name.substr(slash));
  } else if (slash == std::string_view::npos && step->items.size() > 0) {
    throw UserError(fmt::format("'{}' is a step, not a task", printable(name)),
                    fmt::format("add an item, as in `{}`", printable(task_name(name, step->items[0]))));
  } else {
    std::vector<std::string> items;
    for (std::uint32_t i = 0; i < std::min(step->items.size(), kMostCompared); ++i) {
      items.emplace_back(step->items[i]);
    }
    guess = closest(name.substr(slash + 1), items);
    if (guess) guess = task_name(step->name, *guess);
  }
  if (snapshot.history.runs.empty()) problem += ", since the workflow has not run yet";
  throw UserError(problem, guess ? fmt::format("did you mean `{}`?", printable(*guess))
                                 : fmt::format("`{}` lists them", printable(snapshot.command("tasks"))));
}

}  // namespace

bool Snapshot::any_live() const { return std::find(live.begin(), live.end(), true) != live.end(); }

std::string Snapshot::command(std::string_view verb, std::string_view rest) const {
  return fmt::format("packrun {} {}{}{}", verb, arguments, rest.empty() ? "" : " ", rest);
}

std::string TaskView::name() const { return task_name(step->name, item); }

void Counts::add(store::TaskState state) {
  done += state == store::TaskState::done ? 1 : 0;
  failed += state == store::TaskState::failed ? 1 : 0;
  running += state == store::TaskState::running ? 1 : 0;
  pending += state == store::TaskState::pending ? 1 : 0;
  blocked += state == store::TaskState::blocked ? 1 : 0;
}

Counts& Counts::operator+=(const Counts& other) {
  done += other.done;
  failed += other.failed;
  running += other.running;
  pending += other.pending;
  blocked += other.blocked;
  return *this;
}

const store::RunHistory* defining_run(const store::History& history) {
  const store::RunHistory* planned = history.latest_run();
  return planned != nullptr || history.runs.empty() ? planned : &history.runs.back();
}

std::vector<StepView> steps_of(const store::History& history) {
  std::vector<StepView> steps;
  if (const store::RunHistory* run = defining_run(history)) {
    for (const auto& step : run->started.steps) steps.push_back({&step, history.find_step(step.name)});
  }
  return steps;
}

TaskView task_at(const Snapshot& snapshot, const store::StepHistory& step, std::uint32_t index) {
  const store::History& history = snapshot.history;
  const store::TaskRow& row = step.tasks[index];
  TaskView task{.step = &step, .item = step.items[index], .state = row.state};
  if (row.last != store::kNone) task.last = &history.attempts[row.last];
  if (row.state == store::TaskState::running && (task.last == nullptr || !snapshot.live[task.last->run])) {
    task.state = store::TaskState::pending;
    task.reason = "its run died";
  } else if (row.state != store::TaskState::running && row.state != store::TaskState::done) {
    task.reason = history.text(row.reason);
    if (task.reason.empty() && row.state == store::TaskState::blocked)
      task.reason = "a task that it waits for failed";
    if (task.reason.empty() && task.last != nullptr) task.reason = history.text(task.last->reason);
  }
  return task;
}

TaskView find_task(const Snapshot& snapshot, std::string_view name) {
  const auto slash = name.find('/');
  const store::StepHistory* step = snapshot.history.find_step(name.substr(0, slash));
  const std::string_view item = slash == std::string_view::npos ? "" : name.substr(slash + 1);
  const auto index = step == nullptr ? std::nullopt : step->items.find(item);
  if (step == nullptr || !index) refuse_task(snapshot, name, step);
  return task_at(snapshot, *step, *index);
}

std::vector<const store::AttemptRow*> attempts_of(const store::History& history, const TaskView& task) {
  std::vector<const store::AttemptRow*> attempts;
  for (const store::AttemptRow* attempt = task.last; attempt != nullptr;) {
    attempts.push_back(attempt);
    attempt = attempt->previous == store::kNone ? nullptr : &history.attempts[attempt->previous];
  }
  std::reverse(attempts.begin(), attempts.end());
  return attempts;
}

std::string_view node_name(const store::History& history, const store::AttemptRow& attempt) {
  const auto& nodes = history.runs[attempt.run].nodes;
  return attempt.node < nodes.size() ? std::string_view(nodes[attempt.node].name) : std::string_view();
}

protocol::Ending ending_of(const Snapshot& snapshot, const store::AttemptRow& attempt) {
  return attempt.ending == protocol::Ending::none && !snapshot.live[attempt.run] ? protocol::Ending::lost
                                                                                 : attempt.ending;
}

Duration elapsed_of(const Snapshot& snapshot, const store::AttemptRow& attempt) {
  const protocol::Ending ending = ending_of(snapshot, attempt);
  if (attempt.elapsed > Duration{} || (ending != protocol::Ending::none && ending != protocol::Ending::lost))
    return attempt.elapsed;
  const WallTime end =
      ending == protocol::Ending::none ? snapshot.now : last_seen(snapshot.history.runs[attempt.run]);
  return std::max(end - attempt.began, Duration{});
}

WallTime last_seen(const store::RunHistory& run) {
  return std::max(run.started.at, run.ended ? run.ended->at : run.heartbeat ? run.heartbeat->at : WallTime{});
}

std::string_view name_of(store::TaskState state) {
  constexpr std::array<std::string_view, 6> names{"pending", "running", "done",
                                                  "failed",  "blocked", "dropped"};
  return pick(names, state);
}

std::string_view name_of(protocol::Ending ending) {
  constexpr std::array<std::string_view, 11> names{
      "running",           "done",        "failed",      "timed_out",
      "over_max_memory",   "memory_stop", "crowded_out", "allocation_failed",
      "gpu_memory_failed", "interrupted", "lost"};
  return pick(names, ending);
}

std::string_view name_of(graph::PendingReason wait) {
  constexpr std::array<std::string_view, 8> names{"nothing", "cpus",    "memory", "gpu",
                                                  "counter", "stagger", "time",   "other_job"};
  return pick(names, wait);
}

}  // namespace packrun::view
