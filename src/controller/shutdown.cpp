// How a run stops its tasks, leaves the claim log and closes its journal.
#include <fmt/core.h>

#include <algorithm>

#include "controller/run_loop.h"
#include "controller/run_result.h"
#include "packrun/base/log.h"
#include "packrun/base/text.h"

namespace packrun::controller {
namespace {

using namespace std::chrono_literals;

/// After the grace: for SIGKILL to take effect, for `finally`, and for the report to arrive.
constexpr Duration kToReport = 10s;
/// A run that cannot get its entry in by then is evicted by the next, which costs only time.
constexpr Duration kToLeave = 3s;

}  // namespace

void RunController::Impl::stop(std::string reason, Duration longest_grace, Instant now) {
  if (phase_ > Phase::working) return;
  if (phase_ < Phase::working) return begin_leaving({ExitStatus::stopped_early, std::move(reason)}, now);
  const Duration grace = std::min(longest_grace, scheduler().longest_grace());
  const Instant give_up_at = now + grace + (longest_grace == Duration{} ? 2s : kToReport);
  if (stopped_at_ && (!give_up_at_ || give_up_at >= *give_up_at_ || longest_grace > Duration{})) return;
  if (!stopped_at_) {
    stopped_at_ = now;
    stopped_by_ = std::move(reason);
    if (scheduler().running() > 0) {
      log::info(fmt::format("Stopping {}: {}", count_of(scheduler().running(), "task"), stopped_by_));
    }
  }
  give_up_at_ = job_end_ ? std::min(give_up_at, std::max(*job_end_ - 200ms, now)) : give_up_at;
  scheduler().stop(longest_grace);
  next_flush_ = now;
}

void RunController::Impl::give_up_on_nodes(Instant now) {
  give_up_at_.reset();
  left_tasks_running_ = scheduler().running() > 0;
  for (std::size_t i = 0; i < settings_.nodes.size(); ++i) {
    const auto node = id_at<NodeId>(i);
    if (i > 0 && scheduler().resources().reserved(node).cpus > 0) surroundings_->abandon(node);
    scheduler().lose(node, protocol::Ending::interrupted, "the run was stopped", now);
  }
}

bool RunController::Impl::has_no_reason_to_stay(Instant now) {
  if (!teamwork_->wants_nothing(*idle_since_)) return false;
  if (teamwork_->is_alone() || draining_ || scheduler().hit_max_failures()) return true;
  if (count_tasks(work_->graph()).remaining() == 0) return true;
  // If the others are dead, their tasks are this run's.
  if (!membership_->seen_alive(*idle_since_)) return false;
  const std::vector<scheduler::PendingStep> holdups = scheduler().pending_steps(now);
  const auto waits_for = [&](graph::PendingReason cause) {
    return std::any_of(holdups.begin(), holdups.end(),
                       [&](const scheduler::PendingStep& each) { return each.reason == cause; });
  };
  const bool may_get_work = scheduler().expects_work() || waits_for(graph::PendingReason::counter);
  return !may_get_work || waits_for(graph::PendingReason::time) || now >= *idle_since_ + settings_.lease;
}

RunResult RunController::Impl::weigh(Instant now) {
  const bool others_live = !teamwork_->is_alone() && membership_->claims().size() > 1;
  RunResult result = conclude(
      *workflow_,
      {.tally = count_tasks(work_->graph()),
       .holdups = scheduler().pending_steps(now),
       .stopped_by = stopped_at_ || others_live || !draining_ ? stopped_by_ : "it was asked to leave",
       .hit_max_failures = scheduler().hit_max_failures(),
       .others_live = others_live,
       .in_submission = !settings_.submission.empty()});
  result.attempts = work_->attempts();
  return result;
}

void RunController::Impl::leave_if_done(Instant now) {
  if (resigning_) return;
  if (!scheduler().idle()) return idle_since_.reset();
  if (!idle_since_) {
    idle_since_ = now;
    if (!cannot_save_ && !stalled_ && !membership_->was_evicted()) wake_at(teamwork_->advance(now));
  }
  if (stopped_at_) return begin_leaving(weigh(now), now);
  if (stalled_ || !membership_->can_propose() || !has_no_reason_to_stay(now)) return;
  // If another run's entry comes first, what was left to that run may now be this one's.
  resigning_ = true;
  membership_->propose({.kind = multijob::Claim::Kind::leave}, [this, conclusion = weigh(now)](bool won) {
    resigning_ = false;
    idle_since_.reset();
    if (won) begin_leaving(conclusion, surroundings_->now());
  });
}

void RunController::Impl::begin_leaving(RunResult conclusion, Instant now) {
  if (phase_ > Phase::working) return;
  phase_ = Phase::leaving;
  outcome_ = std::move(conclusion);
  leave_by_ = now + kToLeave;
}

void RunController::Impl::leave(Instant now) {
  if (closing_) return;
  if (cannot_save_) {
    outcome_ = {ExitStatus::cannot_save, "progress could not be saved", false, outcome_.attempts};
    phase_ = Phase::over;
    return;
  }
  if (!membership_) {
    phase_ = Phase::over;
    return;
  }
  // An entry that is under way may be the one that makes it a member.
  const bool may_wait = now < leave_by_;
  if (may_wait) wake_at(leave_by_);
  if (may_wait && !membership_->can_propose()) return;
  if (may_wait && membership_->is_member() && !left_tasks_running_) {
    return membership_->propose({.kind = multijob::Claim::Kind::leave}, {});
  }
  if (membership_->generation() == 0) {
    phase_ = Phase::over;
  } else {
    close();
  }
}

void RunController::Impl::close() {
  closing_ = true;
  // Behind the opening, should that still be writing.
  errands_.run(
      open_begun_ && !work_ && !refusal_ ? IoQueue::files : IoQueue::journal,
      [this, work = work(),
       ended = record::RunEnded{surroundings_->wall(), outcome_.status, outcome_.reason}] {
        journal_.append(ended);
        journal_.close();
        if (work != nullptr) work->remove_lists();
        return true;
      },
      [this](bool /*closed*/) { phase_ = Phase::over; });
}

void RunController::Impl::on_save_error(const SaveError& error, Instant now) {
  closing_ = resigning_ = false;
  if (std::exchange(cannot_save_, true)) return;
  log::error(
      fmt::format("Progress cannot be saved: {}\n  fix: free space or quota there, and run again; "
                  "what was saved before is whole",
                  error.what()));
  stop("progress could not be saved", 1s, now);
}

}  // namespace packrun::controller
