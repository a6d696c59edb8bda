#include "runtime/stop_signals.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdint>

#include "packrun/base/error.h"

namespace packrun::runtime {
namespace {

struct SignalTally {
  std::array<std::atomic<int>, 3> arrived{};  // By SignalPath.
  int taken = 0;
};
std::array<SignalTally, kStopSignals.size()> tallies;
std::atomic<int> unanswered_rings{0};

SignalTally* tally_of(int signal) {
  const auto* found = std::find(kStopSignals.begin(), kStopSignals.end(), signal);
  return found == kStopSignals.end() ? nullptr
                                     : &tallies[static_cast<std::size_t>(found - kStopSignals.begin())];
}

void on_stop_signal(int signal) {
  const int saved = errno;
  note_stop_signal(signal, SignalPath::direct);
  // For a master that is stuck, on a dead file system say. Dying at any instant is safe.
  if (signal == SIGINT && tally_of(signal)->arrived[0] >= 3)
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

int doorbell::descriptor() {
  static const int bell = ::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  return bell;
}

void doorbell::ring() {
  ++unanswered_rings;
  ::eventfd_write(descriptor(), 1);
}

bool doorbell::answer() {
  // The count spares a system call for every task.
  if (unanswered_rings == 0) return false;
  eventfd_t rings = 0;
  if (::eventfd_read(descriptor(), &rings) == 0) unanswered_rings -= static_cast<int>(rings);
  return true;
}

void doorbell::wait(Duration longest) {
  constexpr std::int64_t kPerSecond = 1'000'000;
  const timespec timeout{longest.count() / kPerSecond, longest.count() % kPerSecond * 1000};
  pollfd bell{descriptor(), POLLIN, 0};
  if (::ppoll(&bell, 1, &timeout, nullptr) > 0) answer();
}

void block_stop_signals() { mask_stop_signals(SIG_BLOCK); }

void catch_stop_signals() {
  ensure(doorbell::descriptor() >= 0, "an eventfd can be made");
  for (const int signal : kStopSignals) set_handler(signal, on_stop_signal);
  // A dead peer or reader must not end us. Unlike SIG_IGN, a handler is not passed on to other programs.
  set_handler(SIGPIPE, [](int) {});
  mask_stop_signals(SIG_UNBLOCK);
}

void note_stop_signal(int signal, SignalPath path) {
  SignalTally* tally = tally_of(signal);
  if (tally == nullptr) return;
  auto& count = tally->arrived[static_cast<std::size_t>(path)];
  // A node's sleeping ranks all get the same signal.
  count = path == SignalPath::sleeper ? 1 : count + 1;
  doorbell::ring();
}

std::vector<int> take_stop_signals() {
  std::vector<int> signals;
  for (const int signal : kStopSignals) {
    SignalTally& tally = *tally_of(signal);
    for (const auto& count : tally.arrived) {
      for (; tally.taken < count; ++tally.taken) signals.push_back(signal);
    }
  }
  return signals;
}

}  // namespace packrun::runtime
