#include "node/crew.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "packrun/base/error.h"

namespace packrun::node {

Crew::Crew(ForkServer::Impl& source) : source_(source), events_(epoll_create1(EPOLL_CLOEXEC)) {
  epoll_event bell{.events = EPOLLIN, .data = {.ptr = nullptr}};
  ensure(epoll_ctl(events_.get(), EPOLL_CTL_ADD, source.bell.get(), &bell) == 0,
         "keepers can be listened to");
  // For the sockets and the guard's files. Tasks come from the source, and so keep the user's limit.
  if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = std::max(limit.rlim_cur, std::min<rlim_t>(limit.rlim_max, 65536));
    setrlimit(RLIMIT_NOFILE, &limit);
  }
}

Crew::~Crew() {
  // A keeper does this itself when its socket closes, unless a file system holds it up.
  for (auto& hand : hands_) {
    const pid_t keeper = hand ? hand->cell.pid.load() : 0;
    const auto pids = keeper > 0 ? descendants_of(keeper) : std::vector<pid_t>{};
    hand.reset();
    signal_each(pids, SIGKILL);
  }
}

Hand& Crew::hire(std::optional<StepId> step) {
  if (!idle_.empty()) {
    const auto ready =
        std::find_if(idle_.rbegin(), idle_.rend(), [&](Hand* hand) { return hand->step == step; });
    if (ready != idle_.rend()) std::swap(*ready, idle_.back());
    Hand& hand = *idle_.back();
    idle_.pop_back();
    return hand;
  }
  const auto index =
      static_cast<std::size_t>(std::find(hands_.begin(), hands_.end(), nullptr) - hands_.begin());
  ensure(index < source_.board->cells.size(), "a node has no more slots than the board has cells");
  if (index == hands_.size()) hands_.emplace_back();
  Cell& cell = *std::construct_at(&source_.board->cells[index]);
  hands_[index] = std::make_unique<Hand>(index, cell, source_.make_keeper(index));
  watch(*hands_[index], EPOLL_CTL_ADD);
  return *hands_[index];
}

void Crew::release(Hand& hand) {
  hand.slot.reset();
  if (!hand.gone) idle_.push_back(&hand);
}

void Crew::pin(Hand& hand, const std::vector<int>& cpus) {
  if (hand.cpus == cpus) return;
  hand.cpus = cpus;
  send(hand, Pin{cpus});
}

bool Crew::empty() const {
  return std::all_of(hands_.begin(), hands_.end(), [](const auto& hand) { return hand == nullptr; });
}

void Crew::watch(Hand& hand, int operation) {
  epoll_event event{.events = EPOLLIN | (hand.awaits_room ? EPOLLOUT : 0U), .data = {.ptr = &hand}};
  ensure(epoll_ctl(events_.get(), operation, hand.channel.descriptor(), &event) == 0,
         "a keeper can be listened to");
}

void Crew::send(Hand& hand, const ToKeeper& message) {
  if (!hand.channel.has_unsent()) unflushed_.push_back(&hand);
  hand.channel.queue(message);
}

void Crew::push(Hand& hand) {
  hand.channel.flush();
  if (std::exchange(hand.awaits_room, hand.channel.has_unsent()) != hand.channel.has_unsent()) {
    watch(hand, EPOLL_CTL_MOD);
  }
}

void Crew::flush() {
  for (Hand* hand : unflushed_) push(*hand);
  unflushed_.clear();
}

void Crew::collect(const Listener& listener) {
  std::array<epoll_event, 256> events;
  const int count = epoll_wait(events_.get(), events.data(), events.size(), 0);
  for (const epoll_event& event : std::span(events).first(static_cast<std::size_t>(std::max(count, 0)))) {
    if (event.data.ptr == nullptr) {
      eventfd_t rings = 0;
      eventfd_read(source_.bell.get(), &rings);
      continue;
    }
    Hand& hand = *static_cast<Hand*>(event.data.ptr);
    if ((event.events & EPOLLOUT) != 0) push(hand);
    arrived_.clear();
    const bool open = hand.channel.receive(arrived_);
    for (const FromKeeper& message : arrived_) listener(hand, &message);
    if (open) continue;
    hand.gone = true;
    std::erase(idle_, &hand);
    listener(hand, nullptr);
    std::erase(unflushed_, &hand);
    watch(hand, EPOLL_CTL_DEL);
    hands_[hand.index].reset();
  }
}

}  // namespace packrun::node
