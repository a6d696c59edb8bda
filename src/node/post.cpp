#include "node/post.h"

#include <algorithm>
#include <array>

#include "node/sharing.h"

namespace packrun::node {

using namespace std::chrono_literals;

Post::Post(Fd socket, Board& board, Cell& cell, Errands errands)
    : channel_(std::move(socket)), board_(board), cell_(cell), errands_(std::move(errands)) {}

std::optional<ToKeeper> Post::take() {
  if (work_.empty()) return std::nullopt;
  kill_at_.reset();
  std::optional<ToKeeper> next = std::move(work_.front());
  work_.pop_front();
  return next;
}

bool Post::take_eviction() {
  const Launch evicted = cell_.evicted.exchange(0);
  return evicted != 0 && evicted == cell_.launch;
}

void Post::send(const FromKeeper& message) {
  channel_.queue(message);
  if (!send_by_) send_by_ = monotonic_now() + 4ms;
  if (std::holds_alternative<Outcome>(message)) ++unsent_ends_;
}

void Post::flush() {
  channel_.flush();
  send_by_.reset();
  unsent_ends_ = 0;
}

void Post::flush_fully() {
  const Instant give_up = monotonic_now() + 5s;
  for (flush(); channel_.has_unsent() && monotonic_now() < give_up; flush()) wait(give_up);
}

void Post::wait(Instant deadline) {
  deadline = std::min(deadline, errands_());
  const Instant now = monotonic_now();
  // The master needs time to refill the queue.
  const bool running_low = unsent_ends_ > 0 && 2 * unsent_ends_ >= work_.size();
  if (send_by_ && (now >= *send_by_ || running_low)) flush();
  if (send_by_) deadline = std::min(deadline, *send_by_);
  if (const Instant lease_end = board_.lease_end; lease_end > now) deadline = std::min(deadline, lease_end);

  std::array<pollfd, 1 + Children::kDescriptors> watched{};
  const bool backed_up = !send_by_ && channel_.has_unsent();
  watched[0] = {connected_ ? channel_.descriptor() : -1,
                static_cast<short>(POLLIN | (backed_up ? POLLOUT : 0)), 0};
  children_.describe(std::span(watched).subspan(1));
  if (!wait_until(watched, deadline)) return;

  children_.serve(std::span(watched).subspan(1));
  if ((watched[0].revents & POLLOUT) != 0) flush();
  if ((watched[0].revents & ~POLLOUT) == 0) return;
  connected_ = channel_.receive(arrived_);
  for (ToKeeper& message : arrived_) hear(std::move(message));
  arrived_.clear();
  if (!connected_) hear(order::Finish{});
}

void Post::hear(ToKeeper message) {
  if (const auto* measure = std::get_if<Measure>(&message)) {
    const Instant start = monotonic_now();
    const auto overlap = measure_overlap(measure->pids);
    send(Measured{overlap, monotonic_now() - start});
    flush();
  } else if (const auto* stop = std::get_if<order::Stop>(&message)) {
    kill_at_ = std::min(monotonic_now() + stop->grace, kill_at_.value_or(Instant::max()));
    return_queued();
  } else if (std::holds_alternative<order::Revoke>(message)) {
    return_queued();
  } else if (std::holds_alternative<order::Finish>(message)) {
    dismissed_ = true;
    return_queued();
  } else {
    work_.push_back(std::move(message));
  }
}

void Post::return_queued() {
  for (const ToKeeper& work : work_) {
    if (const auto* start = std::get_if<order::Start>(&work))
      send(report::Returned{start->slot, start->attempt});
  }
  std::erase_if(work_, [](const ToKeeper& work) { return std::holds_alternative<order::Start>(work); });
  flush();
}

Cut Post::verdict(Instant now) {
  if (take_eviction()) return Cut::evicted;
  if (board_.lapsed(now)) return Cut::lost;
  return dismissed_ ? Cut::stop : Cut::none;
}

Cut Post::watch(const Limits& limits, const Condition& finished, Instant deadline) {
  Instant now = monotonic_now();
  for (;; now = monotonic_now()) {
    if (const Cut cut = verdict(now); cut != Cut::none) return cut;
    if (finished() || now >= deadline) return Cut::none;
    if (kill_at_ || now >= limits.timeout) break;
    wait(std::min(deadline, limits.timeout));
  }

  const Cut cut = kill_at_ ? Cut::stop : Cut::timeout;
  const Instant grace_end = kill_at_ ? Instant::max() : now + limits.timeout_grace;
  children_.signal_all(limits.stop_signal);
  children_.line().hang_up();
  for (;; now = monotonic_now()) {
    const Instant end = std::min(grace_end, kill_at_.value_or(Instant::max()));
    if (children_.empty() || now >= end || verdict(now) != Cut::none) return cut;
    wait(end);
  }
}

Cut Post::watch_cleanup(Instant timeout, const Condition& finished) {
  Instant last_call = Instant::max();
  for (;;) {
    const Instant now = monotonic_now();
    if (take_eviction()) return Cut::evicted;
    if (finished()) return Cut::none;
    if (now >= timeout) return Cut::timeout;
    if (now >= last_call) return Cut::stop;
    if (kill_at_ || dismissed_ || board_.lapsed(now)) last_call = std::min(last_call, now + kCleanupPatience);
    wait(std::min(timeout, last_call));
  }
}

}  // namespace packrun::node
