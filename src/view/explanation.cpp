#include "view/explanation.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "packrun/base/text.h"
#include "view/overview.h"
#include "view/parents.h"

namespace packrun::view {
namespace {

void add_holder(Explanation& explanation, const TaskView& holder) {
  constexpr std::size_t kMostHolders = 8;
  ++explanation.holder_count;
  if (explanation.holders.size() < kMostHolders) explanation.holders.push_back(holder);
}

/// Follows blocked tasks back to the failures.
void find_blockers(Explanation& explanation, const Snapshot& snapshot, const TaskView& task) {
  constexpr std::size_t kMostFollowed = 200;  // Each may cost a pass over a step's tasks.
  std::set<std::pair<const store::StepHistory*, std::string_view>> seen;
  std::vector<TaskView> blocked{task};
  for (std::size_t next = 0; next < blocked.size(); ++next) {
    for_each_parent(snapshot, TaskView(blocked[next]), [&](const TaskView& parent) {
      const bool follow = parent.state == store::TaskState::blocked && blocked.size() < kMostFollowed;
      if (!(follow || parent.state == store::TaskState::failed) ||
          !seen.emplace(parent.step, parent.item).second)
        return;
      follow ? blocked.push_back(parent) : add_holder(explanation, parent);
    });
  }
}

void explain_wait(Explanation& explanation, const Snapshot& snapshot, const TaskView& task) {
  const store::StepRecord* record = find_record(snapshot.history, task.step->name);
  const bool when_ended = record != nullptr && record->when_ended;
  for_each_parent(snapshot, task, [&](const TaskView& parent) {
    const bool ended = parent.state == store::TaskState::failed || parent.state == store::TaskState::blocked;
    if (parent.state != store::TaskState::done && !(ended && when_ended)) add_holder(explanation, parent);
  });
  auto& sentences = explanation.sentences;
  if (!task.reason.empty()) {
    sentences.push_back(fmt::format("It must run{}: {}.", task.last != nullptr ? " again" : "", task.reason));
  }
  if (!snapshot.any_live()) {
    explanation.waits_for = "run";
    sentences.emplace_back(snapshot.queue.jobs.empty()
                               ? "No run is active, so nothing will start it."
                               : "It waits for job " + snapshot.queue.jobs.front().id + " to start.");
  }
  if (explanation.holder_count > 0) {
    sentences.push_back(fmt::format("It waits for {}:", count_of(explanation.holder_count, "task")));
    explanation.waits_for = "task";
  } else if (snapshot.any_live()) {
    const auto wait = wait_of(snapshot, task.step->name).value_or(record::PendingStep{});
    explanation.waits_for = name_of(wait.reason);
    sentences.push_back(fmt::format("It is ready, and waits for {}{}{}.", describe(wait.reason),
                                    wait.detail.empty() ? "" : ": ", wait.detail));
  }
}

}  // namespace

Explanation explain(const Snapshot& snapshot, const TaskView& task) {
  const store::History& history = snapshot.history;
  Explanation explanation;
  auto& sentences = explanation.sentences;
  // Retries carry no cause of their own, so look back as far as its previous success.
  const auto attempts = attempts_of(history, task);
  for (auto attempt = attempts.rbegin();
       attempt != attempts.rend() && task.state != store::TaskState::pending; ++attempt) {
    if (attempt != attempts.rbegin() && (*attempt)->ending == protocol::Ending::done) break;
    if ((*attempt)->cause == store::TextId{} || (*attempt)->previous == store::kNone) continue;
    sentences.push_back(fmt::format("It ran again: {}.", history.text((*attempt)->cause)));
    break;
  }
  switch (task.state) {
    case store::TaskState::pending:
      explain_wait(explanation, snapshot, task);
      break;
    case store::TaskState::running:
      sentences.push_back(fmt::format("It has run on {} for {}.", node_name(history, *task.last),
                                      to_string(elapsed_of(snapshot, *task.last))));
      break;
    case store::TaskState::done:
      if (const auto kept = task.step->kept.find(task.step->items.find(task.item).value_or(store::kNone));
          kept != task.step->kept.end() && task.last != nullptr && kept->second.number == task.last->number) {
        sentences.emplace_back("It was stale, and --keep accepted it as done.");
      }
      break;
    case store::TaskState::failed:
      sentences.push_back(
          fmt::format("It {}: {}.", task.last == nullptr ? "never started" : "failed", task.reason));
      break;
    case store::TaskState::blocked:
      find_blockers(explanation, snapshot, task);
      sentences.push_back(
          explanation.holder_count == 0
              ? fmt::format("It is blocked: {}.", task.reason)
              : fmt::format("It is blocked by {}:", count_of(explanation.holder_count, "failed task")));
      break;
    case store::TaskState::dropped:
      sentences.emplace_back("It is no longer in the workflow.");
      break;
  }
  return explanation;
}

}  // namespace packrun::view
