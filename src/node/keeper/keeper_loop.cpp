#include "node/keeper/keeper_loop.h"

#include <algorithm>
#include <cerrno>

#include "node/keeper/keeper.h"
#include "node/os/procfs.h"

namespace packrun::node {

using protocol::Ending;

namespace {

std::vector<int> signals_to_hear() {
  std::vector<int> signals(protocol::kStopSignals.begin(), protocol::kStopSignals.end());
  if (!hears_hangups()) std::erase(signals, SIGHUP);
  signals.push_back(SIGTSTP);
  return signals;
}

/// A sender that is gone counts too, since that is how a task's `/bin/kill` looks. A batch system's daemon is
/// still there, and a user's `pkill` also reaches the rank.
bool is_own_descendant(pid_t sender) {
  pid_t ancestor = sender;
  while (ancestor > 1 && ancestor != getpid()) ancestor = read_stat(ancestor).value_or(ProcessStat{}).parent;
  // This is asked last, since the sender may go while its ancestors are read.
  return ancestor == getpid() || (sender > 0 && kill(sender, 0) != 0 && errno == ESRCH);
}

}  // namespace

KeeperLoop::KeeperLoop(Fd socket, SharedState& shared, KeeperState& state, TimerCallback run_timers)
    : channel_(std::move(socket)),
      shared_(shared),
      state_(state),
      run_timers_(std::move(run_timers)),
      children_(signals_to_hear(), [this](const ChildExits::Signal& signal) { on_signal(signal); }) {}

void KeeperLoop::set_context(const NodeContext* context) {
  runs_tasks_ = context != nullptr;
  if (context == nullptr) return;
  in_batch_job_ = context->in_batch_job;
  oom_counter_ = ProcFile(context->oom_counter);
  children_.set_patience(std::max<Duration>(context->lease, 10s));
}

void KeeperLoop::on_signal(const ChildExits::Signal& signal) {
  if (is_own_descendant(signal.sender)) {
    // Daemons send the others to tell their parent that they are up.
    if (signal.number == SIGTERM || signal.number == SIGINT || signal.number == SIGUSR1) {
      signal_from_task_ = signal.number;
      fail_attempt();
    }
    return;
  }
  if (signal.number == SIGTSTP) {
    shared_.suspending_until = monotonic_now() + 3s;
  } else {
    outside_signal_ = signal;
    shared_.note_signal(signal.number);
  }
  wake_agent();
}

void KeeperLoop::follow_lease() {
  const bool must_pause = runs_tasks_ && shared_.lease_lapsed(monotonic_now());
  // They are stopped again each time, since a batch system that resumes the job continues them all.
  if (must_pause || paused_) children_.signal_all(must_pause ? SIGSTOP : SIGCONT);
  paused_ = must_pause;
}

bool KeeperLoop::await_lease() {
  while (shared_.lease_lapsed(monotonic_now()) && !kill_at_ && !finishing()) wait(Instant::max());
  return !shared_.lease_lapsed(monotonic_now());
}

std::optional<ToKeeper> KeeperLoop::take() {
  if (work_.empty()) return std::nullopt;
  kill_at_.reset();
  signal_from_task_ = 0;
  must_fail_ = false;
  std::optional<ToKeeper> next = std::move(work_.front());
  work_.pop_front();
  return next;
}

bool KeeperLoop::take_guard_kill() {
  const LaunchNumber killed_by_guard = state_.killed_by_guard.exchange(0);
  return killed_by_guard != 0 && killed_by_guard == state_.launch;
}

bool KeeperLoop::may_have_lost_process(const report::Ended& ended) {
  // No process that the kernel would choose dies this quickly, and a read costs as much as an empty task.
  const Instant now = monotonic_now();
  if (now - oom_counter_read_ < 1ms) return false;
  oom_counter_read_ = now;

  const std::int64_t kills = read_oom_kills(oom_counter_);
  if (kills > shared_.examined_oom_kills) {
    state_.ended_by_sigkill = ended.exit_code == 128 + SIGKILL;
    state_.ended_peak = children_.empty() ? ended.peak : Bytes{};
    for (flush(); kills > shared_.examined_oom_kills && connected();) wait(monotonic_now() + 10ms);
    state_.ended_peak = Bytes{};
  }
  return take_guard_kill() || kills > shared_.examined_oom_kills;
}

void KeeperLoop::let_clean_up() {
  files_at_kill_ = files_.measure(descendants_of(getpid())).in_memory;
  if (!state_.may_clean_up.exchange(false) || !files_.has_files_in_shm() || paused_) return;
  children_.signal_all(SIGTERM);
  children_.signal_all(SIGCONT);
  for (const Instant end = monotonic_now() + kCleanUpTime; !children_.empty() && monotonic_now() < end;)
    wait(end);
}

void KeeperLoop::send(const FromKeeper& message) {
  channel_.queue(message);
  if (!send_by_) send_by_ = monotonic_now() + 4ms;
  if (std::holds_alternative<AttemptEnd>(message)) ++unsent_ends_;
}

void KeeperLoop::flush() {
  channel_.flush();
  send_by_.reset();
  unsent_ends_ = 0;
}

void KeeperLoop::flush_fully() {
  const Instant deadline = monotonic_now() + 5s;
  for (flush(); channel_.has_unsent() && monotonic_now() < deadline; flush()) wait(deadline);
}

void KeeperLoop::wait_running(Instant deadline) {
  wait(deadline == Instant::max() || paused_ ? Instant::max()
                                             : monotonic_now() + std::max<Duration>(deadline - now(), 1ms));
}

void KeeperLoop::wait(Instant deadline) {
  follow_lease();
  deadline = std::min(deadline, run_timers_());
  const Instant now = monotonic_now();
  // Ends are reported before the queue runs dry, since the master needs time to prefetch more.
  const bool queue_is_short = unsent_ends_ > 0 && 2 * unsent_ends_ >= work_.size();
  if (send_by_ && (now >= *send_by_ || queue_is_short)) flush();
  if (send_by_) deadline = std::min(deadline, *send_by_);
  if (const Instant lease_end = shared_.lease_end; lease_end != Instant{})
    deadline = std::min(deadline, lease_end > now ? lease_end : now + 200ms);

  const bool socket_full = !send_by_ && channel_.has_unsent();
  pollfd socket{connected() ? channel_.descriptor() : -1,
                static_cast<short>(POLLIN | (socket_full ? POLLOUT : 0)), 0};
  children_.wait(socket, deadline);
  if ((socket.revents & POLLOUT) != 0) flush();
  if ((socket.revents & ~POLLOUT) == 0) return;
  if (!channel_.receive(arrived_)) link_ = AgentLink::closed;
  for (ToKeeper& message : arrived_) on_message(std::move(message));
  arrived_.clear();
  if (!connected()) return_queued();
}

void KeeperLoop::on_message(ToKeeper message) {
  if (const auto* measure = std::get_if<MeasureOverlap>(&message)) {
    const Instant start = monotonic_now();
    const auto overlap = measure_overlap(measure->pids);
    send(OverlapResult{overlap, monotonic_now() - start});
    flush();
  } else if (const auto* files = std::get_if<MeasureFiles>(&message)) {
    const Duration start = thread_cpu_time();
    FilesResult result = files_.measure(descendants_of(getpid()), files->disputed);
    result.launch = state_.launch;
    result.cost = thread_cpu_time() - start;
    send(result);
    flush();
  } else if (const auto* stop = std::get_if<order::Stop>(&message)) {
    kill_at_ = std::min(monotonic_now() + stop->grace, kill_at_.value_or(Instant::max()));
    stop_cause_ = stop->cause;
    return_queued();
  } else if (std::holds_alternative<order::Revoke>(message)) {
    return_queued();
  } else if (std::holds_alternative<order::Finish>(message)) {
    if (connected()) link_ = AgentLink::finishing;
    return_queued();
  } else {
    work_.push_back(std::move(message));
  }
}

void KeeperLoop::return_queued() {
  for (const ToKeeper& work : work_) {
    if (const auto* start = std::get_if<order::Start>(&work))
      send(report::Returned{start->slot, start->attempt});
  }
  std::erase_if(work_, [](const ToKeeper& work) { return std::holds_alternative<order::Start>(work); });
  flush();
}

Ending KeeperLoop::reason_to_kill() {
  if (!take_guard_kill()) return finishing() ? Ending::interrupted : Ending::none;
  let_clean_up();
  return Ending::crowded_out;
}

/// Many programs take a second signal to mean "give up saving", so a task must not get the one that stops the
/// run from both its sender and packrun. Where that cannot be told, it gets half its grace to end by itself.
Instant KeeperLoop::signal_time(const StopPolicy& policy, Instant began, Instant grace_end) const {
  if (!kill_at_ || stop_cause_ != policy.stop_signal) return began;
  const Duration grace = grace_end - began;
  // Whoever signals a keeper goes through all of the job's processes.
  if (outside_signal_ && outside_signal_->number == stop_cause_)
    return in_batch_job_ && outside_signal_->is_from_root ? Instant::max() : began + grace / 2;
  // A handler that has been called often gives way to the default.
  const auto has_handler = [&](pid_t pid) { return catches(pid, stop_cause_); };
  if (policy.expects_handler && std::ranges::none_of(descendants_of(getpid()), has_handler))
    return began + std::min<Duration>(grace / 2, 10s);
  // The batch system may reach this node a moment after another.
  return in_batch_job_ ? began + std::min<Duration>(grace / 4, 500ms) : began;
}

Ending KeeperLoop::watch(const StopPolicy& policy, const Condition& finished, Instant deadline) {
  for (;; wait_running(std::min(deadline, policy.timeout))) {
    if (const Ending killed = reason_to_kill(); killed != Ending::none) return killed;
    if (must_fail_) break;
    follow_lease();
    const Instant time = now();
    if (!paused_ && (finished() || time >= deadline)) return Ending::none;
    if (kill_at_ || (!paused_ && time >= policy.timeout)) break;
  }

  const Ending killed = kill_at_ ? Ending::interrupted : must_fail_ ? Ending::failed : Ending::timed_out;
  const Instant began = monotonic_now();
  const Instant grace_end = kill_at_ ? Instant::max() : began + policy.timeout_grace;
  children_.request_pipe().close_input();
  for (bool is_signalled = false;;) {
    const Instant end = std::min(grace_end, kill_at_.value_or(Instant::max()));
    const Instant signal_at = is_signalled ? Instant::max() : signal_time(policy, began, end);
    const Instant time = monotonic_now();
    if (time >= signal_at) {
      children_.signal_all(policy.stop_signal);
      is_signalled = true;
    }
    if (children_.empty() || time >= end || reason_to_kill() != Ending::none) return killed;
    wait(is_signalled ? end : std::min(end, signal_at));
  }
}

Ending KeeperLoop::watch_finally(Instant timeout, const Condition& finished) {
  Instant stop_deadline = Instant::max();
  for (;;) {
    if (take_guard_kill()) return Ending::crowded_out;
    follow_lease();
    if (paused_ && (kill_at_ || finishing())) return Ending::interrupted;
    const Instant time = now();
    if (!paused_ && finished()) return Ending::none;
    if (!paused_ && time >= timeout) return Ending::timed_out;
    if (time >= stop_deadline) return Ending::interrupted;
    if (kill_at_ || finishing()) stop_deadline = std::min(stop_deadline, time + kFinallyTimeout);
    wait_running(std::min(timeout, stop_deadline));
  }
}

}  // namespace packrun::node
