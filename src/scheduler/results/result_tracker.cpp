#include "scheduler/results/result_tracker.h"

#include <algorithm>
#include <unordered_set>

#include "packrun/base/cpu_cache.h"

namespace packrun::scheduler {

graph::Stamp ResultTracker::stamp(const Attempt& attempt) const {
  const TaskId task = attempt.id.task;
  const graph::TaskCatalog& catalog = graph_.catalog();
  const Hash fresh = graph::result_stamp(catalog.step(task.step).name, catalog.item(task), attempt.generation,
                                         attempt.id.number);
  const graph::ComparedResult* before = graph_.compared_with(task);
  if (before == nullptr) return {fresh};
  if (before->remake && !before->remake->gives_new_result &&
      before->remake->is_repeated_by(attempt.parents, attempt.sources))
    return before->stamp;
  if (before->contents.empty()) return {fresh};
  std::vector<Hash> contents(before->contents.size());
  for (const protocol::SeenFile& output : attempt.ended.outputs)
    contents.at(output.index) = output.fingerprint.exact_content();
  return graph::inherit_stamp(catalog.workflow(), task.step, *before, contents, fresh);
}

namespace {

/// A command that exits with such a status by itself cannot be told from one that a signal ended.
bool may_be_signalled(const report::Ended& ended) { return ended.exit_code >= 128; }

}  // namespace

void ResultTracker::add(Attempt&& attempt) {
  const bool has_ranks = !attempt.shares.empty();
  const std::uint64_t number = has_ranks ? 0 : count_ended(attempt.node);
  // A caller waits for it, and only a command's exit may be the work of a stop signal.
  constexpr Duration kWorthConfirming = 10s;
  const bool is_persistent = graph_.catalog().workflow().step(attempt.id.task.step).command.persistent;
  if (attempt.is_call_result &&
      (is_persistent || (attempt.ended.elapsed < kWorthConfirming && !may_be_signalled(attempt.ended)))) {
    if (attempt.ended.ending == protocol::Ending::done) graph_.succeed(attempt.id.task, {});
    return finish(std::move(attempt));
  }
  if (!has_ranks && is_retried_at_once(attempt)) {
    ++unfinished_;
    return finish_after_parents(std::move(attempt));
  }
  add(number, std::move(attempt));
  if (has_ranks) confirm_those_with_ranks();
}

/// True for a failure that costs nothing if it turns out to be a stop signal's work: the next run has all
/// its retries again, and would start the task afresh anyway.
bool ResultTracker::is_retried_at_once(const Attempt& attempt) const {
  const report::Ended& ended = attempt.ended;
  const bool is_own_failure =
      ended.ending == protocol::Ending::failed && !may_be_signalled(ended) && !ended.blames_node;
  return (is_own_failure || ended.ending == protocol::Ending::timed_out) && !attempt.is_call_result &&
         !retry_policy_.is_last_failure(attempt) &&
         !graph_.catalog().workflow().step(attempt.id.task.step).command.resumable;
}

void ResultTracker::add_stopped(Attempt&& attempt, const StopCause& cause) {
  if (attempt.shares.empty()) count_ended(attempt.node);
  cancel(std::move(attempt), cause);
}

void ResultTracker::add(std::uint64_t number, Attempt&& attempt) {
  ++unfinished_;
  if (attempt.ended.ending == protocol::Ending::done) {
    attempt.stamp = stamp(attempt);
    graph_.succeed(attempt.id.task, attempt.stamp);
  } else if (retry_policy_.is_last_failure(attempt)) {
    attempt.disposition = Disposition::failed;
    ++expected_failures_;
  }
  if (!attempt.shares.empty()) return with_ranks_.push_back(std::move(attempt));
  std::deque<Unconfirmed>& unconfirmed = nodes_[index_of(attempt.node)].unconfirmed;
  unconfirmed.push_back({number, std::move(attempt)});
}

/// Takes an attempt that was added out of the counts.
void ResultTracker::forget(const Attempt& attempt) {
  --unfinished_;
  if (attempt.disposition == Disposition::failed) --expected_failures_;
}

void ResultTracker::on_confirmed(NodeId node, const report::Confirmed& confirmed) {
  NodeEntry& entry = nodes_[index_of(node)];
  entry.confirmed = std::max(entry.confirmed, confirmed.count);
  for (const auto& [number, reason] : confirmed.unsaved) entry.unsaved[number] = reason;
  while (!entry.unconfirmed.empty() && entry.unconfirmed.front().number <= confirmed.count) {
    auto& [number, attempt] = entry.unconfirmed.front();
    preload(attempt);
    graph_.preload_links(attempt.id.task);
    confirm(std::move(attempt), take_unsaved(node, number));
    entry.unconfirmed.pop_front();
  }
  if (!with_ranks_.empty()) confirm_those_with_ranks();
}

std::optional<std::string> ResultTracker::take_unsaved(NodeId node, std::uint64_t number) {
  auto found = nodes_[index_of(node)].unsaved.extract(number);
  return found ? std::optional(std::move(found.mapped())) : std::nullopt;
}

void ResultTracker::confirm(Attempt&& attempt, const std::optional<std::string>& unsaved) {
  if (!unsaved) return finish_after_parents(std::move(attempt));
  forget(attempt);
  cancel(std::move(attempt), protocol::Ending::failed, *unsaved);
}

void ResultTracker::confirm_those_with_ranks() {
  const auto is_confirmed = [&](const Attempt& attempt) {
    return std::ranges::all_of(attempt.shares, [&](const Share& share) {
      return share.ended_number <= nodes_[index_of(share.node)].confirmed;
    });
  };
  for (Attempt& attempt : take_with_ranks(is_confirmed)) {
    std::optional<std::string> unsaved;
    for (const Share& share : attempt.shares) {
      auto reason = take_unsaved(share.node, share.ended_number);
      if (reason && attempt.ended.ending == protocol::Ending::done) unsaved = std::move(reason);
    }
    confirm(std::move(attempt), unsaved);
  }
}

std::vector<Attempt> ResultTracker::take_with_ranks(const std::function<bool(const Attempt&)>& is_meant) {
  const auto others = std::stable_partition(with_ranks_.begin(), with_ranks_.end(), std::cref(is_meant));
  std::vector<Attempt> taken(std::make_move_iterator(with_ranks_.begin()), std::make_move_iterator(others));
  with_ranks_.erase(with_ranks_.begin(), others);
  return taken;
}

bool ResultTracker::lost_its_parents(TaskId task, Hash parents) const {
  return graph_.parent_state(task) == graph::ParentState::missing || graph_.parents_stamp(task) != parents;
}

void ResultTracker::finish_after_parents(Attempt&& attempt) {
  const TaskId task = attempt.id.task;
  if (lost_its_parents(task, attempt.parents)) {
    forget(attempt);
    cancel(std::move(attempt), protocol::Ending::interrupted, "a task that it waits for was interrupted");
    retry_policy_.forbid_resuming(task);
  } else if (graph_.parent_state(task) == graph::ParentState::provisional) {
    awaiting_parents_.emplace(task, std::move(attempt));
  } else {
    forget(attempt);
    finish(std::move(attempt));
  }
}

void ResultTracker::finish(Attempt&& attempt) {
  retry_policy_.decide(attempt);
  actions_.finished.push_back(std::move(attempt));
}

void ResultTracker::cancel(Attempt&& attempt, protocol::Ending ending, std::string reason) {
  if (graph_.phase(attempt.id.task) == TaskPhase::provisional) graph_.undo(attempt.id.task, attempt.stamp);
  attempt.ending_member.reset();
  attempt.is_call_result = false;
  attempt.ended.ending = ending;
  attempt.ended.reason = std::move(reason);
  finish(std::move(attempt));
}

void ResultTracker::cancel_unconfirmed(NodeId node, protocol::Ending ending, const std::string& reason) {
  for (auto& [number, attempt] : std::exchange(nodes_[index_of(node)].unconfirmed, {})) {
    forget(attempt);
    cancel(std::move(attempt), ending, reason);
  }
  const auto awaits_node = [&](const Attempt& attempt) {
    return std::ranges::any_of(attempt.shares, [&](const Share& share) {
      return share.node == node && share.ended_number > nodes_[index_of(node)].confirmed;
    });
  };
  for (Attempt& attempt : take_with_ranks(awaits_node)) {
    forget(attempt);
    cancel(std::move(attempt), ending, reason);
  }
}

void ResultTracker::cancel(Attempt&& attempt, const StopCause& cause) {
  attempt.was_killed = cause.kills;
  attempt.ended.forbids_resume = true;
  cancel(std::move(attempt), cause.kills ? protocol::Ending::failed : protocol::Ending::interrupted,
         cause.reason);
}

void ResultTracker::cancel_unconfirmed(const StopCause& cause,
                                       const std::function<bool(const Attempt&)>& is_meant) {
  for (NodeEntry& entry : nodes_) {
    for (Unconfirmed& each : std::exchange(entry.unconfirmed, {})) {
      if (is_meant(each.attempt)) {
        forget(each.attempt);
        cancel(std::move(each.attempt), cause);
      } else {
        entry.unconfirmed.push_back(std::move(each));
      }
    }
  }
  for (Attempt& attempt : take_with_ranks(is_meant)) {
    forget(attempt);
    cancel(std::move(attempt), cause);
  }
}

void ResultTracker::visit_unconfirmed(const std::function<void(const Attempt&)>& visit) const {
  for (const NodeEntry& entry : nodes_) {
    for (const Unconfirmed& each : entry.unconfirmed) visit(each.attempt);
  }
  for (const Attempt& attempt : with_ranks_) visit(attempt);
}

void ResultTracker::take_over(ResultTracker& old, const TaskMapping& mapped) {
  const auto carry = [&](std::uint64_t number, Attempt& attempt) {
    attempt.id.task = mapped(attempt.id.task);
    attempt.disposition = Disposition::requeue;
    add(number, std::move(attempt));
  };
  for (std::size_t node = 0; node < nodes_.size(); ++node) {
    NodeEntry& before = old.nodes_[node];
    nodes_[node] = {
        .ended = before.ended, .confirmed = before.confirmed, .unsaved = std::move(before.unsaved)};
    for (auto& [number, attempt] : before.unconfirmed) carry(number, attempt);
  }
  for (Attempt& attempt : old.with_ranks_) carry(0, attempt);
}

bool ResultTracker::on_parents_changed(TaskId task) {
  auto entry = awaiting_parents_.extract(task);
  if (entry) finish_after_parents(std::move(entry.mapped()));
  return !entry.empty();
}

void ResultTracker::on_parents_undone(const std::vector<TaskId>& tasks) {
  // Those of these that are unconfirmed are dealt with when their nodes confirm them.
  std::unordered_set<TaskId, graph::TaskIdHash> on_nodes;
  for (const TaskId task : tasks) {
    if (!on_parents_changed(task)) on_nodes.insert(task);
  }
  const auto must_stop = [&](const Slot::Entry& entry) {
    return on_nodes.contains(entry.id.task) && lost_its_parents(entry.id.task, entry.parents);
  };
  for (const SlotId id : slots_.ids()) {
    const Slot& slot = slots_.at(id);
    if (slot.state == Slot::State::open && std::ranges::any_of(slot.attempts, must_stop)) slots_.stop(id);
  }
}

}  // namespace packrun::scheduler
