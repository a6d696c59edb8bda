#include "node/agent/keeper_pool.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <csignal>

#include "packrun/base/error.h"
#include "packrun/base/system_limits.h"

namespace packrun::node {

std::string describe_death(const KeeperHandle& keeper) {
  if (!keeper.has_started()) return "cannot start it: " + describe_limit(EAGAIN).value_or("");
  return keeper.why_killed.empty() ? "its keeper process was killed" : keeper.why_killed;
}

KeeperPool::KeeperPool(ForkServer::Impl& fork_server)
    : fork_server_(fork_server), events_(epoll_create1(EPOLL_CLOEXEC)) {
  epoll_event wakeup{.events = EPOLLIN, .data = {.ptr = nullptr}};
  ensure(epoll_ctl(events_.get(), EPOLL_CTL_ADD, fork_server.wakeup_fd.get(), &wakeup) == 0,
         "keepers can be listened to");
  // The sockets and the guard's /proc files need many descriptors. Tasks descend from the fork server, and so
  // keep the user's limit.
  raise_soft_limit(SystemLimit::open_files);
}

std::optional<int> KeeperPool::most_slots(int wanted) {
  // Half is for /proc files, and the master keeps some for the state folder.
  const std::int64_t limit = soft_limit(SystemLimit::open_files).value_or(INT_MAX);
  const auto most =
      static_cast<int>(std::max<std::int64_t>(limit / 2 - std::min<std::int64_t>(limit / 4, 64), 1));
  return most < wanted ? std::optional(most) : std::nullopt;
}

KeeperPool::~KeeperPool() {
  // A keeper kills its descendants when its socket closes, but a file system may have blocked it.
  for (auto& keeper : keepers_) {
    const pid_t pid = keeper ? keeper->state.pid.load() : 0;
    const auto pids = pid > 0 ? descendants_of(pid) : std::vector<pid_t>{};
    keeper.reset();
    signal_each(pids, SIGKILL);
  }
}

KeeperHandle& KeeperPool::acquire(std::optional<StepId> step) {
  if (!idle_.empty()) {
    const auto ready = std::find_if(idle_.rbegin(), idle_.rend(),
                                    [&](KeeperHandle* keeper) { return keeper->step == step; });
    if (ready != idle_.rend()) std::swap(*ready, idle_.back());
    KeeperHandle& keeper = *idle_.back();
    idle_.pop_back();
    return keeper;
  }
  const auto index =
      static_cast<std::size_t>(std::find(keepers_.begin(), keepers_.end(), nullptr) - keepers_.begin());
  ensure(index < fork_server_.shared->keepers.size(),
         "a node has no more slots than SharedState has keepers");
  if (index == keepers_.size()) keepers_.emplace_back();
  KeeperState& state = *std::construct_at(&fork_server_.shared->keepers[index]);
  keepers_[index] = std::make_unique<KeeperHandle>(
      KeeperHandle{index, state, AgentChannel(fork_server_.make_keeper(index))});
  watch(*keepers_[index], EPOLL_CTL_ADD);
  return *keepers_[index];
}

void KeeperPool::release(KeeperHandle& keeper) {
  keeper.slot.reset();
  if (!keeper.closed) idle_.push_back(&keeper);
}

void KeeperPool::pin(KeeperHandle& keeper, const std::vector<int>& cpus) {
  if (keeper.cpus == cpus) return;
  keeper.cpus = cpus;
  send(keeper, PinCpus{cpus});
}

bool KeeperPool::empty() const {
  return std::ranges::all_of(keepers_, [](const auto& keeper) { return keeper == nullptr; });
}

void KeeperPool::watch(KeeperHandle& keeper, int operation) {
  epoll_event event{.events = EPOLLIN | (keeper.socket_full ? EPOLLOUT : 0U), .data = {.ptr = &keeper}};
  ensure(epoll_ctl(events_.get(), operation, keeper.channel.descriptor(), &event) == 0,
         "a keeper can be listened to");
}

void KeeperPool::send(KeeperHandle& keeper, const ToKeeper& message) {
  if (!keeper.channel.has_unsent()) unflushed_.push_back(&keeper);
  keeper.channel.queue(message);
}

void KeeperPool::flush_socket(KeeperHandle& keeper) {
  keeper.channel.flush();
  const bool full = keeper.channel.has_unsent();
  if (std::exchange(keeper.socket_full, full) != full) watch(keeper, EPOLL_CTL_MOD);
}

void KeeperPool::flush() {
  for (KeeperHandle* keeper : unflushed_) flush_socket(*keeper);
  unflushed_.clear();
}

void KeeperPool::collect(const Listener& listener) {
  std::array<epoll_event, 256> events;
  const int count = epoll_wait(events_.get(), events.data(), events.size(), 0);
  for (const epoll_event& event : std::span(events).first(static_cast<std::size_t>(std::max(count, 0)))) {
    if (event.data.ptr == nullptr) {
      eventfd_t wakeups = 0;
      eventfd_read(fork_server_.wakeup_fd.get(), &wakeups);
      continue;
    }
    KeeperHandle& keeper = *static_cast<KeeperHandle*>(event.data.ptr);
    if ((event.events & EPOLLOUT) != 0) flush_socket(keeper);
    arrived_.clear();
    const bool open = keeper.channel.receive(arrived_);
    for (const FromKeeper& message : arrived_) listener(keeper, &message);
    if (!open) drop(keeper, listener);
  }
}

void KeeperPool::drop(KeeperHandle& keeper, const Listener& listener) {
  keeper.closed = true;
  std::erase(idle_, &keeper);
  listener(keeper, nullptr);
  std::erase(unflushed_, &keeper);
  watch(keeper, EPOLL_CTL_DEL);
  keepers_[keeper.index].reset();
}

void KeeperPool::dismiss_idle() {
  for (KeeperHandle* keeper : std::exchange(idle_, {})) send(*keeper, order::Finish{});
}

}  // namespace packrun::node
