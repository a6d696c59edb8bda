#include "node/keeper/keeper_loop.h"

#include <algorithm>

#include "node/os/procfs.h"

namespace packrun::node {

using protocol::Ending;

std::optional<ToKeeper> KeeperLoop::take() {
  if (work_.empty()) return std::nullopt;
  kill_at_.reset();
  std::optional<ToKeeper> next = std::move(work_.front());
  work_.pop_front();
  return next;
}

bool KeeperLoop::take_guard_kill() {
  const LaunchNumber killed_by_guard = state_.killed_by_guard.exchange(0);
  return killed_by_guard != 0 && killed_by_guard == state_.launch;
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

void KeeperLoop::wait(Instant deadline) {
  deadline = std::min(deadline, run_timers_());
  const Instant now = monotonic_now();
  // Ends are reported before the queue runs dry, since the master needs time to prefetch more.
  const bool queue_is_short = unsent_ends_ > 0 && 2 * unsent_ends_ >= work_.size();
  if (send_by_ && (now >= *send_by_ || queue_is_short)) flush();
  if (send_by_) deadline = std::min(deadline, *send_by_);
  if (const Instant lease_end = shared_.lease_end; lease_end > now) deadline = std::min(deadline, lease_end);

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
  } else if (const auto* stop = std::get_if<order::Stop>(&message)) {
    kill_at_ = std::min(monotonic_now() + stop->grace, kill_at_.value_or(Instant::max()));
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

Ending KeeperLoop::reason_to_kill(Instant now) {
  if (take_guard_kill()) return Ending::crowded_out;
  if (shared_.lease_lapsed(now)) return Ending::lost;
  return finishing() ? Ending::interrupted : Ending::none;
}

Ending KeeperLoop::watch(const StopPolicy& policy, const Condition& finished, Instant deadline) {
  Instant now = monotonic_now();
  for (;; now = monotonic_now()) {
    if (const Ending killed = reason_to_kill(now); killed != Ending::none) return killed;
    if (finished() || now >= deadline) return Ending::none;
    if (kill_at_ || now >= policy.timeout) break;
    wait(std::min(deadline, policy.timeout));
  }

  const Ending killed = kill_at_ ? Ending::interrupted : Ending::timed_out;
  const Instant grace_end = kill_at_ ? Instant::max() : now + policy.timeout_grace;
  children_.signal_all(policy.stop_signal);
  children_.request_pipe().close_input();
  for (;; now = monotonic_now()) {
    const Instant end = std::min(grace_end, kill_at_.value_or(Instant::max()));
    if (children_.empty() || now >= end || reason_to_kill(now) != Ending::none) return killed;
    wait(end);
  }
}

Ending KeeperLoop::watch_finally(Instant timeout, const Condition& finished) {
  Instant stop_deadline = Instant::max();
  for (;;) {
    const Instant now = monotonic_now();
    if (take_guard_kill()) return Ending::crowded_out;
    if (finished()) return Ending::none;
    if (now >= timeout) return Ending::timed_out;
    if (now >= stop_deadline) return Ending::interrupted;
    if (kill_at_ || finishing() || shared_.lease_lapsed(now))
      stop_deadline = std::min(stop_deadline, now + kFinallyTimeout);
    wait(std::min(timeout, stop_deadline));
  }
}

}  // namespace packrun::node
