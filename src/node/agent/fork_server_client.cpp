#include "node/agent/fork_server_client.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <cerrno>
#include <cstring>
#include <system_error>
#include <thread>

#include "node/ipc/message_channel.h"
#include "node/keeper/keeper.h"
#include "packrun/base/error.h"
#include "packrun/base/system_limits.h"

namespace packrun::node {
namespace {

/// Moves a descriptor above 0 to 2, which may be free if the rank was started with them closed.
Fd above_standard(int descriptor) {
  const Fd low(descriptor);
  Fd high(fcntl(descriptor, F_DUPFD_CLOEXEC, 3));
  if (!high) throw std::system_error(errno, std::generic_category(), "cannot prepare to start tasks");
  return high;
}

}  // namespace

ForkServer::Impl::Impl()
    : environment(current_environment()), wakeup_fd(above_standard(eventfd(0, EFD_NONBLOCK))) {
  // This limit counts all of the user's processes, so it must be raised for tasks too.
  raise_soft_limit(SystemLimit::processes);
  std::array<int, 2> ends{-1, -1};
  (void)socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data());
  requests = above_standard(ends[0]);
  Fd far_end = above_standard(ends[1]);
  void* mapping =
      mmap(nullptr, sizeof(SharedState), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  shared = static_cast<SharedState*>(mapping);
  pid = mapping == MAP_FAILED ? -1 : fork();
  if (pid < 0) throw std::system_error(errno, std::generic_category(), "cannot prepare to start tasks");
  if (pid > 0) return;

  // Nothing may unwind into the copy of the rank's stack.
  _exit(static_cast<int>(reporting_errors([&] {
    run_fork_server(std::move(far_end), *shared, wakeup_fd.get());
    return ExitStatus::ok;
  })));
}

ForkServer::Impl::~Impl() {
  (void)requests.close();
  // The wait is bounded. Keepers that are still cleaning up outlive the rank.
  const Instant deadline = monotonic_now() + 1s;
  while (waitpid(pid, nullptr, WNOHANG) == 0 && monotonic_now() < deadline)
    std::this_thread::sleep_for(200us);
  munmap(shared, sizeof(SharedState));
}

Fd ForkServer::Impl::make_keeper(std::size_t index) const {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot make a socket for a task");
  }
  const Fd far_end(ends[1]);
  ForkRequest request;
  request.keeper_index = index;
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
