#include "ledger.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace packrun::faults {
namespace {

const store::TaskRow* row_of(const store::History& history, std::string_view task) {
  const auto slash = task.find('/');
  const store::StepHistory* step = history.find_step(task.substr(0, slash));
  if (step == nullptr) return nullptr;
  const auto index = step->items.find(slash == std::string_view::npos ? "" : task.substr(slash + 1));
  return index ? &step->tasks[*index] : nullptr;
}

}  // namespace

void Ledger::violate(Promise promise, std::string detail) {
  narrate("VIOLATION: " + detail);
  if (!violation_) violation_ = {promise, std::move(detail)};
}

void Ledger::narrate(std::string_view text) const {
  if (*narrator_)
    (*narrator_)(fmt::format("{:8.3f} {}", to_seconds(timeline_->now().time_since_epoch()), text));
}

int Ledger::begin(RunId run, std::size_t task, std::uint32_t number) {
  const StudyTask& described = study_->tasks[task];
  int full_length = 0;
  for (const Try& earlier : tasks_[task]) {
    if (!earlier.ended) violate(Promise::once_at_a_time, name(task) + " began while it was running");
    if (binds(earlier) && !parent_was_redone(task, earlier.began)) {
      violate(Promise::done_stays_done, name(task) + " began after it was saved as done");
    }
    if (earlier.ended && *earlier.ended - earlier.began >= described.conduct.length) ++full_length;
  }
  for (const std::size_t parent : described.parents) {
    if (has_exited_zero(parent) || (described.when_ended && may_have_failed(parent))) continue;
    violate(Promise::order, fmt::format("{} began before {} had ended", name(task), name(parent)));
  }
  licences_ += described.licences;
  if (licences_ > kLicences) violate(Promise::counters, fmt::format("{} licences are in use", licences_));
  tasks_[task].push_back({run, number, timeline_->now()});
  return full_length;
}

void Ledger::end(std::size_t task, RunId run, bool exited_zero, bool whole) {
  licences_ -= study_->tasks[task].licences;
  for (Try& attempt : tasks_[task]) {
    if (attempt.run != run || attempt.ended) continue;
    attempt.ended = timeline_->now();
    attempt.exited_zero = exited_zero;
    attempt.whole = whole;
  }
}

void Ledger::saved(RunId run, std::size_t task, std::uint32_t number) {
  Try* attempt = find(run, task, number);
  if (attempt == nullptr || !attempt->whole) {
    violate(Promise::done_means_done, name(task) + " was saved as done, but did not finish");
    return;
  }
  attempt->saved = timeline_->now();
  if (study_->tasks[task].when_ended) return;
  for (const std::size_t parent : study_->tasks[task].parents) {
    const auto came_first = [&](const Try& other) {
      return may_be_on_record(other) && other.ended <= attempt->began;
    };
    if (std::ranges::any_of(tasks_[parent], came_first)) continue;
    violate(Promise::order, fmt::format("{} was saved as done before {}", name(task), name(parent)));
  }
}

void Ledger::excuse(RunId run, Instant since) {
  Instant& earliest = excused_.emplace(run, since).first->second;
  earliest = std::min(earliest, since);
}

void Ledger::expect_saved(RunId run, Instant before) {
  for (std::size_t task = 0; task < tasks_.size(); ++task) {
    for (const Try& attempt : tasks_[task]) {
      if (attempt.run != run || !attempt.whole || attempt.saved || attempt.ended >= before) continue;
      violate(Promise::saved_soon, name(task) + " finished on a sound job, and was not saved");
    }
  }
}

void Ledger::expect_all_done(RunId run) {
  for (std::size_t task = 0; task < tasks_.size(); ++task) {
    if (std::ranges::any_of(tasks_[task], [&](const Try& each) { return may_be_on_record(each); })) continue;
    violate(Promise::right_result,
            fmt::format("job {} exited 0, and {} is not done", index_of(run), name(task)));
  }
}

void Ledger::audit(const store::History& history) {
  for (std::size_t task = 0; task < tasks_.size(); ++task) {
    const StudyTask& described = study_->tasks[task];
    const store::TaskRow* row = row_of(history, described.name);
    // A task is not listed if the reading of its set was blocked.
    const store::TaskState state =
        row == nullptr || row->state == store::TaskState::dropped ? store::TaskState::blocked : row->state;
    if (state != described.outcome) {
      violate(Promise::right_result, fmt::format("{} ended in state {}, not {}", name(task), index_of(state),
                                                 index_of(described.outcome)));
    }
    if (state != store::TaskState::done) continue;
    const Try* result = result_of(history, task);
    if (result == nullptr || !result->whole) {
      violate(Promise::done_means_done, name(task) + " is done by an attempt that did not finish");
      continue;
    }
    for (const std::size_t parent : described.parents) {
      const Try* before = result_of(history, parent);
      if (before == nullptr || before->ended <= result->began) continue;
      violate(Promise::order,
              fmt::format("the result of {} is older than that of {}", name(task), name(parent)));
    }
  }
}

bool Ledger::may_be_on_record(const Try& attempt) const {
  return attempt.saved || (attempt.whole && torn_.contains(attempt.run));
}

bool Ledger::binds(const Try& attempt) const {
  const auto excused = excused_.find(attempt.run);
  return attempt.saved && (excused == excused_.end() || *attempt.saved < excused->second);
}

bool Ledger::has_exited_zero(std::size_t task) const {
  return std::ranges::any_of(tasks_[task], &Try::exited_zero);
}

bool Ledger::may_have_failed(std::size_t task) const {
  return std::ranges::any_of(tasks_[task],
                             [](const Try& attempt) { return attempt.ended && !attempt.whole; }) ||
         std::ranges::any_of(study_->tasks[task].parents,
                             [&](auto parent) { return may_have_failed(parent); });
}

bool Ledger::parent_was_redone(std::size_t task, Instant since) const {
  return std::ranges::any_of(study_->tasks[task].parents, [&](std::size_t parent) {
    return std::ranges::any_of(tasks_[parent], [&](const Try& other) { return other.ended > since; });
  });
}

Ledger::Try* Ledger::find(RunId run, std::size_t task, std::uint32_t number) {
  Try* latest = nullptr;
  for (Try& attempt : tasks_[task]) {
    if (attempt.run == run && attempt.number == number) latest = &attempt;
  }
  return latest;
}

const Ledger::Try* Ledger::result_of(const store::History& history, std::size_t task) {
  const store::TaskRow* row = row_of(history, name(task));
  if (row == nullptr || row->state != store::TaskState::done || row->last == store::kNone) return nullptr;
  const store::AttemptRow& attempt = history.attempts[row->last];
  return find(history.runs[attempt.run].started.run, task, attempt.number);
}

}  // namespace packrun::faults
