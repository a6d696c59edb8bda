#include "packrun/node/node_agent.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <deque>

#include "node/memory_watch.h"
#include "node/placement.h"
#include "node/preparation.h"
#include "node/saver.h"
#include "packrun/base/error.h"
#include "packrun/base/overloaded.h"

namespace packrun::node {

using namespace std::chrono_literals;

struct NodeAgent::Impl {
 public:
  Impl(ForkServer::Impl& source, Capacity capacity)
      : source_(source),
        board_(*source.board),
        capacity_(std::move(capacity)),
        crew_(source),
        placer_(capacity_.places, capacity_.near_device),
        watch_(capacity_, source, crew_, slots_, reports_) {}

  void obey(order::Prepare prepare) {
    lease_ = prepare.lease;
    renew();
    preparation_.emplace(std::move(prepare), capacity_, source_.environment, crew_, reports_,
                         [this] { dispatch_all(); });
    // Admission needs a first figure.
    watch_.tick(monotonic_now());
  }

  void obey(order::Start start) {
    const SlotId id = start.slot;
    Slot& slot = slots_[id];
    if (slot.sent.empty()) {
      slot.step = start.attempt.task.step;
      slot.reservation = start.reservation;
      slot.persistent = preparation().step(slot.step).persistent;
    }
    slot.waiting.push_back(std::move(start));
    dispatch(id);
  }

  void obey(const order::Revoke& revoke) { interrupt(revoke.slot, revoke); }
  void obey(const order::Stop& stop) { interrupt(stop.slot, stop); }

  void obey(const order::Retire& retire) {
    const auto found = slots_.find(retire.slot);
    if (found == slots_.end() || found->second.hand == nullptr) {
      interrupt(retire.slot, order::Revoke{});
      return (void)reports_.emplace_back(report::Retired{retire.slot});
    }
    ++found->second.retirements;
    crew_.send(*found->second.hand, retire);
  }

  void obey(const order::Renew& renewal) {
    const Instant now = monotonic_now();
    if (!board_.lapsed(now) || renewal.is_fresh(now, lease_)) renew();
    if (!renewal.dead_runs.empty() && !finish_by_) preparation().clear_runs(renewal.dead_runs);
  }

  void obey(const order::Finish& finish) {
    finish_by_ = monotonic_now() + kCleanupPatience + 5s;
    dispatch_all();
    for (const auto& hand : crew_.hands()) {
      if (!hand) continue;
      hand->chore = {};
      crew_.send(*hand, finish);
    }
  }

  void signalled(int signal) {
    board_.note_signal(signal);
    reports_.emplace_back(report::Signalled{signal});
    if (std::exchange(signalled_, true)) return;
    for (const SlotId id : slot_ids()) interrupt(id, order::Revoke{id});
  }

  std::vector<protocol::Report> poll(Duration longest, int wake_fd) {
    const Instant entered = monotonic_now();
    // The caller has looked for signals since the previous call, and a later one wakes this call.
    Instant quiet_until = std::exchange(last_poll_, entered);
    for (Instant now = entered;;) {
      crew_.flush();
      std::array<pollfd, 2> watched{{{crew_.descriptor(), POLLIN, 0}, {wake_fd, POLLIN, 0}}};
      const Instant until = reports_.empty() ? std::min(entered + longest, next_duty()) : now;
      const bool woken = !wait_until(watched, until) || watched[1].revents != 0;
      if (!woken) quiet_until = watched[0].revents == 0 ? std::max(now, until) : now;
      if (watched[0].revents != 0)
        crew_.collect([this](Hand& hand, const FromKeeper* message) { hear(hand, message); });
      now = monotonic_now();
      do_duties(now, quiet_until);
      if (woken || !reports_.empty() || now >= entered + longest) break;
    }
    crew_.flush();
    return std::exchange(reports_, {});
  }

 private:
  Preparation& preparation() {
    if (!preparation_) broken("Prepare comes first");
    return *preparation_;
  }

  void renew() { board_.lease_end = lease_ > Duration{} ? monotonic_now() + lease_ : Instant{}; }

  std::vector<SlotId> slot_ids() const {
    std::vector<SlotId> ids;
    ids.reserve(slots_.size());
    for (const auto& entry : slots_) ids.push_back(entry.first);
    return ids;
  }

  void dispatch_all() {
    for (const SlotId id : slot_ids()) dispatch(id);
  }

  /// Hands a slot's waiting attempts to its keeper, if they need wait no longer.
  void dispatch(SlotId id) {
    Slot& slot = slots_.at(id);
    if (slot.waiting.empty()) return;
    const Instant now = monotonic_now();
    const bool closed = signalled_ || finish_by_ || board_.lapsed(now);
    if (!closed && !preparation().settled(slot.step)) return;
    if (closed || (slot.sent.empty() && !watch_.has_room(id, slot))) {
      return_waiting(slot);
    } else if (const std::string& failure = preparation().failure(slot.step); !failure.empty()) {
      for (const order::Start& start : slot.waiting) {
        reports_.emplace_back(report::Began{id, start.attempt, wall_now()});
        end({.slot = id, .attempt = start.attempt, .ending = protocol::Ending::failed, .reason = failure});
      }
    } else {
      if (slot.hand == nullptr) staff(id, slot);
      for (order::Start& start : slot.waiting) {
        slot.sent.push_back({start.attempt, start.max_memory});
        crew_.send(*slot.hand, std::move(start));
      }
      slot.revoked = false;
      watch_.expect_growth(now);
    }
    slot.waiting.clear();
    close_if_idle(id);
  }

  void staff(SlotId id, Slot& slot) {
    Hand& hand = crew_.hire(slot.step);
    hand.slot = id;
    slot.hand = &hand;
    slot.cpus = placer_.take(slot.reservation.cpus, slot.reservation.devices);
    crew_.pin(hand, slot.cpus.empty() ? capacity_.cpu_ids : slot.cpus);
    if (std::exchange(hand.step, slot.step) != slot.step)
      crew_.send(hand, preparation().assignment(slot.step));
  }

  void return_waiting(Slot& slot) {
    for (const order::Start& start : slot.waiting)
      reports_.emplace_back(report::Returned{start.slot, start.attempt});
    slot.waiting.clear();
  }

  void interrupt(SlotId id, const ToKeeper& message) {
    const auto found = slots_.find(id);
    if (found == slots_.end()) return;
    Slot& slot = found->second;
    return_waiting(slot);
    if (!slot.sent.empty()) crew_.send(*slot.hand, message);
    slot.revoked = true;
    close_if_idle(id);
  }

  void close_if_idle(SlotId id) {
    Slot& slot = slots_.at(id);
    const bool serving = slot.hand != nullptr && (slot.persistent || slot.retirements > 0);
    if (!slot.sent.empty() || !slot.waiting.empty() || serving) return;
    if (slot.hand != nullptr) crew_.release(*slot.hand);
    placer_.give_back(slot.cpus);
    excess_may_have_fallen_ = true;
    slots_.erase(id);
  }

  void end(report::Ended ended) {
    reports_.emplace_back(std::move(ended));
    // Rounded up, so that a stream of ends is confirmed in batches.
    const Instant due =
        std::chrono::ceil<std::chrono::duration<std::int64_t, std::centi>>(monotonic_now()) + kConfirmation;
    if (unconfirmed_.empty() || unconfirmed_.back().first != due) unconfirmed_.emplace_back(due, 0);
    unconfirmed_.back().second = ++ends_;
  }

  void hear(Hand& hand, const FromKeeper* message) {
    // The master must hear of a signal before it hears of what the signal did.
    notice_keeper_signal();
    const auto finish_chore = [&] {
      if (const auto chore = std::exchange(hand.chore, {})) chore(message);
    };
    if (message == nullptr) {
      if (hand.slot) lose(*hand.slot);
      return finish_chore();
    }
    std::visit(Overloaded{[&](const SetUp&) { finish_chore(); }, [&](const Swept&) { finish_chore(); },
                          [&](const Measured& measured) {
                            if (hand.meter) hand.meter->correct(measured, monotonic_now());
                            watch_.expect_growth(monotonic_now());
                          },
                          [&](const auto& other) { take(other); }},
               *message);
  }

  void take(const report::Notice& notice) { reports_.emplace_back(notice); }

  void take(const report::Began& began) {
    Slot& slot = slots_.at(began.slot);
    slot.front_began = true;
    slot.log = began.log;
    reports_.emplace_back(began);
    watch_.expect_growth(monotonic_now());
  }

  void take(Outcome outcome) {
    const SlotId id = outcome.ended.slot;
    Slot& slot = slots_.at(id);
    watch_.complete(slot, outcome, slot.sent.front().max_memory);
    slot.sent.pop_front();
    slot.front_began = false;
    excess_may_have_fallen_ = true;
    if (outcome.ended.ending == protocol::Ending::done && !outcome.unsynced.empty()) {
      saver_.add(ends_ + 1, std::move(outcome.unsynced));
    }
    board_.unsynced = saver_.backlog();
    end(std::move(outcome.ended));
    close_if_idle(id);
  }

  void take(const report::Returned& returned) {
    auto& sent = slots_.at(returned.slot).sent;
    sent.erase(
        std::find_if(sent.begin(), sent.end(), [&](const Sent& s) { return s.attempt == returned.attempt; }));
    reports_.emplace_back(returned);
    close_if_idle(returned.slot);
  }

  void take(const report::Retired& retired) {
    Slot& slot = slots_.at(retired.slot);
    --slot.retirements;
    slot.persistent = false;
    reports_.emplace_back(retired);
    close_if_idle(retired.slot);
  }

  /// The slot's keeper was killed, and its processes with it.
  void lose(SlotId id) {
    Slot& slot = slots_.at(id);
    std::vector<protocol::AttemptId> attempts;
    for (const Sent& sent : std::exchange(slot.sent, {})) attempts.push_back(sent.attempt);
    if (!attempts.empty()) {
      if (!slot.front_began) reports_.emplace_back(report::Began{id, attempts.front(), wall_now()});
      const Instant began = slot.hand->cell.began;
      Outcome outcome{.ended = {.slot = id,
                                .attempt = attempts.front(),
                                .ending = protocol::Ending::failed,
                                .exit_code = 128 + SIGKILL,
                                .reason = "its keeper process was killed, or could not be started",
                                .elapsed = began == Instant{} ? Duration{} : monotonic_now() - began,
                                .log = slot.front_began ? slot.log : protocol::LogLocation{}},
                      .launch = slot.sampled};
      watch_.complete(slot, outcome, {});
      end(std::move(outcome.ended));
    }
    for (std::size_t i = 1; i < attempts.size(); ++i)
      reports_.emplace_back(report::Returned{id, attempts[i]});
    return_waiting(slot);
    for (; slot.retirements > 0; --slot.retirements) reports_.emplace_back(report::Retired{id});
    slot.hand = nullptr;
    close_if_idle(id);
    if (!finish_by_) preparation().clear_scratch(attempts);
  }

  void notice_keeper_signal() {
    if (!signalled_ && board_.signal != 0) signalled(board_.signal);
  }

  Instant next_duty() const {
    if (finished_ || (!preparation_ && !finish_by_)) return Instant::max();
    if (finish_by_ && crew_.empty()) return Instant{};
    if (!signalled_ && confirmed_ < trusted_) return std::min(watch_.due(), monotonic_now() + 5ms);
    return std::min(watch_.due(),
                    signalled_ || unconfirmed_.empty() ? Instant::max() : unconfirmed_.front().first);
  }

  void do_duties(Instant now, Instant quiet_until) {
    notice_keeper_signal();
    if (finished_) return;
    for (; !signalled_ && !unconfirmed_.empty() && unconfirmed_.front().first <= quiet_until;
         unconfirmed_.pop_front()) {
      trusted_ = unconfirmed_.front().second;
    }
    if (!signalled_ && confirmed_ < trusted_) {
      if (report::Confirmed confirmed = saver_.confirm(trusted_); confirmed.count > confirmed_) {
        confirmed_ = confirmed.count;
        reports_.emplace_back(std::move(confirmed));
      }
    }

    if (finish_by_ && (crew_.empty() || now >= *finish_by_)) {
      finished_ = true;
      return (void)reports_.emplace_back(report::Finished{});
    }
    if (now >= watch_.due() && (preparation_ || finish_by_)) {
      watch_.tick(now);
      // Keepers see to the lease themselves, unless a file system holds them up.
      if (!board_.lapsed(now - lease_ / 2)) return;
      for (auto& entry : slots_) watch_.evict(entry.second, {protocol::Ending::lost, kLeaseLapsed});
    } else if (std::exchange(excess_may_have_fallen_, false)) {
      watch_.report_fall();
    }
  }

  ForkServer::Impl& source_;
  Board& board_;
  Capacity capacity_;
  std::vector<protocol::Report> reports_;
  Crew crew_;
  Slots slots_;
  Placer placer_;
  MemoryWatch watch_;
  std::optional<Preparation> preparation_;
  Saver saver_;

  Duration lease_{};
  bool signalled_ = false;
  bool excess_may_have_fallen_ = false;
  std::uint64_t ends_ = 0;
  std::uint64_t trusted_ = 0;                                  // Ends that no stop signal followed.
  std::uint64_t confirmed_ = 0;                                // Those of them whose outputs are synced too.
  std::deque<std::pair<Instant, std::uint64_t>> unconfirmed_;  // When, and how many ends by then.
  Instant last_poll_;
  std::optional<Instant> finish_by_;
  bool finished_ = false;
};

NodeAgent::NodeAgent(ForkServer& keepers, Capacity capacity)
    : impl_(std::make_unique<Impl>(*keepers.impl_, std::move(capacity))) {}

NodeAgent::~NodeAgent() = default;

void NodeAgent::handle(protocol::Order order) {
  std::visit([this](auto& one) { impl_->obey(std::move(one)); }, order);
}

void NodeAgent::signalled(int signal) { impl_->signalled(signal); }

std::vector<protocol::Report> NodeAgent::poll(Duration longest, int wake_fd) {
  return impl_->poll(longest, wake_fd);
}

}  // namespace packrun::node
