#include "node/source.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <map>
#include <system_error>
#include <thread>

#include "node/channel.h"
#include "node/children.h"
#include "node/keeper.h"
#include "node/procfs.h"
#include "packrun/base/failure.h"

namespace packrun::node {
namespace {

using namespace std::chrono_literals;

Board* signal_board = nullptr;
int signal_bell = -1;

void note_keeper_signal(int number) {
  const int error = errno;
  signal_board->note_signal(number);
  (void)eventfd_write(signal_bell, 1);
  errno = error;
}

/// Handlers, unlike SIG_IGN, end at exec, so tasks start with every signal at its default.
void take_over_signals() {
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action {};
    action.sa_flags = SA_RESTART;
    action.sa_handler = SIG_DFL;
    for (const int harmless : {SIGHUP, SIGQUIT, SIGUSR2, SIGPIPE, SIGXFSZ}) {
      if (number == harmless) action.sa_handler = [](int) {};
    }
    if (number == SIGTERM || number == SIGINT || number == SIGUSR1) action.sa_handler = note_keeper_signal;
    sigaction(number, &action, nullptr);
  }
  const sigset_t blocked = only_child_signal();
  sigprocmask(SIG_SETMASK, &blocked, nullptr);
}

/// Nothing of the launcher's stays open, so it never waits for a task to close its pipes.
void keep_only(int first, int second) {
  for (const int descriptor : parse_numbers(names_in_folder("/proc/self/fd"))) {
    if (descriptor != first && descriptor != second) close(descriptor);
  }
  for (int standard = 0; standard < 3; ++standard) (void)open("/dev/null", O_RDWR);
}

/// A cell's number, with a socket attached.
struct KeeperRequest {
  KeeperRequest() {
    header.msg_iov = &data;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }
  KeeperRequest(const KeeperRequest&) = delete;
  KeeperRequest& operator=(const KeeperRequest&) = delete;

  std::size_t cell = 0;
  iovec data{&cell, sizeof cell};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{};
};

/// Forks keepers, and kills what a killed one leaves behind.
class KeeperParent {
 public:
  KeeperParent(Fd requests, Board& board) : requests_(std::move(requests)), board_(board) {}

  void serve() {
    while (requests_ || !sockets_.empty()) {
      std::array<pollfd, 2> watched{{{requests_.get(), POLLIN, 0}, {exits_.descriptor(), POLLIN, 0}}};
      wait_until(watched, Instant::max());
      if (watched[0].revents != 0) fork_keeper();
      if (watched[1].revents != 0) bury();
    }
  }

 private:
  void fork_keeper() {
    KeeperRequest request;
    if (recvmsg(requests_.get(), &request.header, MSG_CMSG_CLOEXEC) <= 0) return (void)requests_.close();
    const cmsghdr* attached = CMSG_FIRSTHDR(&request.header);
    if (attached == nullptr) return;
    int descriptor = -1;
    std::memcpy(&descriptor, CMSG_DATA(attached), sizeof descriptor);
    Fd socket(descriptor);
    const pid_t pid = fork();
    if (pid > 0) sockets_.emplace(pid, std::move(socket));
    if (pid != 0) return;
    keep_only(descriptor, signal_bell);
    run_keeper(Fd(descriptor), board_, board_.cells.at(request.cell));
    _exit(0);
  }

  void bury() {
    exits_.clear();
    std::vector<Fd> closing;
    const Instant give_up = monotonic_now() + 10s;
    do {
      for (pid_t pid = 0; (pid = waitpid(-1, nullptr, WNOHANG)) > 0;) {
        if (auto keeper = sockets_.extract(pid)) closing.push_back(std::move(keeper.mapped()));
      }
    } while (kill_orphans() && monotonic_now() < give_up);
  }

  /// Whether there were any.
  bool kill_orphans() {
    auto orphans = children_of(getpid());
    std::erase_if(orphans, [&](pid_t pid) { return sockets_.contains(pid); });
    for (const pid_t orphan : orphans) {
      signal_each(descendants_of(orphan), SIGKILL);
      kill(orphan, SIGKILL);
    }
    if (!orphans.empty()) exits_.wait(10ms);
    return !orphans.empty();
  }

  Fd requests_;
  Board& board_;
  ChildExits exits_;
  std::map<pid_t, Fd> sockets_;  // Held so that the rank sees a keeper's end only after its tasks'.
};

/// Standard descriptors may have been closed, and these must not take their numbers.
Fd above_standard(int descriptor) {
  const Fd low(descriptor);
  Fd high(fcntl(descriptor, F_DUPFD_CLOEXEC, 3));
  if (!high) throw std::system_error(errno, std::generic_category(), "cannot prepare to start tasks");
  return high;
}

}  // namespace

ForkServer::Impl::Impl()
    : environment(current_environment()), bell(above_standard(eventfd(0, EFD_NONBLOCK))) {
  std::array<int, 2> ends{-1, -1};
  (void)socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data());
  requests = above_standard(ends[0]);
  Fd far_end = above_standard(ends[1]);
  void* shared = mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  board = static_cast<Board*>(shared);
  pid = shared == MAP_FAILED ? -1 : fork();
  if (pid < 0) throw std::system_error(errno, std::generic_category(), "cannot prepare to start tasks");
  if (pid > 0) return;

  // Nothing may unwind into the copy of the rank's stack.
  _exit(static_cast<int>(reporting_errors([&] {
    setsid();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_NAME, "packrun-source");
    keep_only(far_end.get(), bell.get());
    signal_board = board;
    signal_bell = bell.get();
    take_over_signals();
    KeeperParent(std::move(far_end), *board).serve();
    return ExitStatus::ok;
  })));
}

ForkServer::Impl::~Impl() {
  (void)requests.close();
  // Keepers that are still tidying up go on without us.
  const Instant give_up = monotonic_now() + 1s;
  while (waitpid(pid, nullptr, WNOHANG) == 0 && monotonic_now() < give_up) std::this_thread::sleep_for(200us);
  munmap(board, sizeof(Board));
}

Fd ForkServer::Impl::make_keeper(std::size_t cell) const {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot make a socket for a task");
  }
  const Fd far_end(ends[1]);
  KeeperRequest request;
  request.cell = cell;
  const cmsghdr attached{
      .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(request.control.data(), &attached, sizeof attached);
  std::memcpy(&request.control[CMSG_LEN(0)], &ends[1], sizeof(int));
  while (sendmsg(requests.get(), &request.header, MSG_NOSIGNAL) < 0 && errno == EINTR) continue;
  return Fd(ends[0]);
}

ForkServer::ForkServer() : impl_(std::make_unique<Impl>()) {}
ForkServer::~ForkServer() = default;

}  // namespace packrun::node
