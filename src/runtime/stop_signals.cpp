#include "runtime/stop_signals.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdint>

#include "packrun/base/error.h"
#include "packrun/protocol/messages.h"

namespace packrun::runtime {
namespace {

using protocol::kStopSignals;

struct SignalCounts {
  std::array<std::atomic<int>, 3> arrived{};  // Indexed by SignalPath.
  int taken = 0;
};
std::array<SignalCounts, kStopSignals.size()> signal_counts;
std::atomic<int> pending_wakeups{0};

SignalCounts* counts_of(int signal) {
  const auto* found = std::find(kStopSignals.begin(), kStopSignals.end(), signal);
  return found == kStopSignals.end() ? nullptr
                                     : &signal_counts[static_cast<std::size_t>(found - kStopSignals.begin())];
}

void on_stop_signal(int signal) {
  const int saved = errno;
  note_stop_signal(signal, SignalPath::direct);
  // A third Ctrl-C ends a master that is stuck, as on a dead file system. The journal survives any exit.
  if (signal == SIGINT && counts_of(signal)->arrived[0] >= 3)
    ::_exit(static_cast<int>(ExitStatus::stopped_early));
  errno = saved;
}

void mask_stop_signals(int how) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : kStopSignals) sigaddset(&signals, signal);
  ::pthread_sigmask(how, &signals, nullptr);
}

void set_handler(int signal, void (*handler)(int)) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  ::sigaction(signal, &action, nullptr);
}

}  // namespace

int wakeup::fd() {
  static const int wakeup_fd = ::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  return wakeup_fd;
}

void wakeup::notify() {
  ++pending_wakeups;
  ::eventfd_write(fd(), 1);
}

bool wakeup::consume() {
  // The count spares a system call for every task.
  if (pending_wakeups == 0) return false;
  eventfd_t consumed = 0;
  if (::eventfd_read(fd(), &consumed) == 0) pending_wakeups -= static_cast<int>(consumed);
  return true;
}

void wakeup::wait(Duration longest) {
  constexpr std::int64_t kPerSecond = 1'000'000;
  const timespec timeout{longest.count() / kPerSecond, longest.count() % kPerSecond * 1000};
  pollfd wakeup_fd{fd(), POLLIN, 0};
  if (::ppoll(&wakeup_fd, 1, &timeout, nullptr) > 0) consume();
}

void block_stop_signals() { mask_stop_signals(SIG_BLOCK); }

void catch_stop_signals() {
  ensure(wakeup::fd() >= 0, "an eventfd can be made");
  struct sigaction hangup {};
  ::sigaction(SIGHUP, nullptr, &hangup);
  for (const int signal : kStopSignals) {
    if (signal != SIGHUP || hangup.sa_handler != SIG_IGN) set_handler(signal, on_stop_signal);
  }
  // A closed socket or pipe must not end the process. Unlike SIG_IGN, a handler is reset by exec.
  set_handler(SIGPIPE, [](int) {});
  mask_stop_signals(SIG_UNBLOCK);
}

void note_stop_signal(int signal, SignalPath path) {
  SignalCounts* counts = counts_of(signal);
  if (counts == nullptr) return;
  auto& count = counts->arrived[static_cast<std::size_t>(path)];
  // A node's sleeping ranks all get the same signal.
  count = path == SignalPath::sleeper ? 1 : count + 1;
  wakeup::notify();
}

bool has_had_stop_signal() {
  return std::ranges::any_of(signal_counts, [](const SignalCounts& counts) {
    return std::ranges::any_of(counts.arrived, [](const std::atomic<int>& count) { return count > 0; });
  });
}

std::vector<int> take_stop_signals() {
  std::vector<int> signals;
  for (const int signal : kStopSignals) {
    SignalCounts& counts = *counts_of(signal);
    for (const auto& count : counts.arrived) {
      for (; counts.taken < count; ++counts.taken) signals.push_back(signal);
    }
  }
  return signals;
}

}  // namespace packrun::runtime
