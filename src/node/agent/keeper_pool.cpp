#include "node/agent/keeper_pool.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "packrun/base/error.h"

namespace packrun::node {

KeeperPool::KeeperPool(ForkServer::Impl& fork_server)
    : fork_server_(fork_server), events_(epoll_create1(EPOLL_CLOEXEC)) {
  epoll_event wakeup{.events = EPOLLIN, .data = {.ptr = nullptr}};
  ensure(epoll_ctl(events_.get(), EPOLL_CTL_ADD, fork_server.wakeup_fd.get(), &wakeup) == 0,
         "keepers can be listened to");
  // The sockets and the guard's /proc files need many descriptors. Tasks descend from the fork server, and so
  // keep the user's limit.
  if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = std::max(limit.rlim_cur, std::min<rlim_t>(limit.rlim_max, 65536));
    setrlimit(RLIMIT_NOFILE, &limit);
  }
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
    if (open) continue;
    keeper.closed = true;
    std::erase(idle_, &keeper);
    listener(keeper, nullptr);
    std::erase(unflushed_, &keeper);
    watch(keeper, EPOLL_CTL_DEL);
    keepers_[keeper.index].reset();
  }
}

}  // namespace packrun::node
