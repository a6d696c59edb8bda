#include "node/children.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "node/channel.h"
#include "node/procfs.h"

namespace packrun::node {
namespace {

using namespace std::chrono_literals;

constexpr int kAnswerDescriptor = 3;
constexpr std::size_t kPipeSize = 65536;

enum : std::uint8_t { kAnswersAt, kOutputAt, kExitsAt, kRequestsAt };

/// `ours` is the end that the keeper uses, and never waits on.
Pipe make_pipe(Fd Pipe::*ours) {
  std::array<int, 2> ends{-1, -1};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return {};
  Pipe made{Fd(ends[0]), Fd(ends[1])};
  fcntl((made.*ours).get(), F_SETFL, O_NONBLOCK);
  return made;
}

std::size_t bytes_waiting(const Pipe& pipe) {
  int count = 0;
  return ioctl(pipe.read.get(), FIONREAD, &count) == 0 ? static_cast<std::size_t>(count) : 0;
}

Duration from_timeval(const timeval& time) {
  return std::chrono::seconds(time.tv_sec) + Duration(time.tv_usec);
}

struct ExecRequest {
  const char* path;
  char* const* arguments;
  char* const* environment;
  const char* folder;
  int output, input, answers;
  volatile int error = 0;
};

/// Runs on the keeper's memory, so it may only make system calls.
[[noreturn]] void become(ExecRequest& request) {
  setpgid(0, 0);
  bool ready = dup2(request.output, STDOUT_FILENO) >= 0 && dup2(request.output, STDERR_FILENO) >= 0;
  if (request.input >= 0) {
    ready = ready && dup2(request.input, STDIN_FILENO) >= 0 && dup2(request.answers, kAnswerDescriptor) >= 0;
  }
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  if (ready && (*request.folder == '\0' || chdir(request.folder) == 0)) {
    execve(request.path, request.arguments, request.environment);
  }
  request.error = errno;
  _exit(127);
}

/// posix_spawn would spend a hundred system calls on resetting signals, and before glibc 2.29 cannot
/// change folder.
[[gnu::noinline]] pid_t vfork_and_exec(ExecRequest& request) {
  const pid_t pid = vfork();
  if (pid == 0) become(request);
  return pid;
}

}  // namespace

sigset_t only_child_signal() {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGCHLD);
  return set;
}

ChildExits::ChildExits() {
  const sigset_t set = only_child_signal();
  signals_ = Fd(signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC));
}

void ChildExits::clear() const {
  signalfd_siginfo ignored;
  [[maybe_unused]] const ssize_t count = read(signals_.get(), &ignored, sizeof ignored);
}

void ChildExits::wait(Duration longest) const {
  pollfd watched{signals_.get(), POLLIN, 0};
  wait_until({&watched, 1}, monotonic_now() + longest);
  clear();
}

void Line::say(std::string text) {
  unsent = std::move(text);
  push();
}

bool Line::unread() const { return !unsent.empty() || bytes_waiting(requests) > 0; }

void Line::hang_up() {
  unsent.clear();
  (void)requests.write.close();
}

void Line::push() {
  const ssize_t count = write(requests.write.get(), unsent.data(), unsent.size());
  if (count > 0) unsent.erase(0, static_cast<std::size_t>(count));
}

void Line::pull() {
  constexpr std::size_t kMostHeard = 16 << 20;
  std::array<char, kPipeSize> buffer;
  const ssize_t count = read(answers.read.get(), buffer.data(), buffer.size());
  if (count > 0) heard.append(buffer.data(), static_cast<std::size_t>(count));
  if (count == 0 || heard.size() > kMostHeard) (void)answers.read.close();
}

Children::Children() : output_(make_pipe(&Pipe::read)) {}

std::optional<pid_t> Children::spawn(const Program& program, char* const* environment,
                                     const std::string& folder, Input input) {
  if (empty_) {
    // The last task may have handed the pipe to a server outside it, or made it non-blocking.
    if (std::exchange(printed_, false)) output_ = make_pipe(&Pipe::read);
    fcntl(output_.write.get(), F_SETFL, 0);
  }
  const bool talks = input == Input::line;
  if (talks) line_ = {.requests = make_pipe(&Pipe::write), .answers = make_pipe(&Pipe::read)};
  std::vector<char*> arguments;
  arguments.reserve(program.arguments.size() + 1);
  for (const std::string& argument : program.arguments)
    arguments.push_back(const_cast<char*>(argument.c_str()));
  arguments.push_back(nullptr);

  ExecRequest request{.path = program.path.c_str(),
                      .arguments = arguments.data(),
                      .environment = environment,
                      .folder = folder.c_str(),
                      .output = output_.write.get(),
                      .input = talks ? line_.requests.read.get() : -1,
                      .answers = line_.answers.write.get()};
  const pid_t pid = vfork_and_exec(request);
  const int error = pid < 0 ? errno : request.error;
  if (talks) (void)line_.answers.write.close();
  if (error != 0) {
    if (pid > 0) waitpid(pid, nullptr, 0);
    errno = error;
    return std::nullopt;
  }
  spawned_[pid] = std::nullopt;
  empty_ = false;
  return pid;
}

std::optional<Exit> Children::exit_of(pid_t pid) const {
  const auto found = spawned_.find(pid);
  return found == spawned_.end() ? std::nullopt : found->second;
}

void Children::signal_all(int signal) const { signal_each(descendants_of(getpid()), signal); }

void Children::kill_all() {
  // A listing can miss a process that is changing parents, so one empty round proves nothing.
  for (int idle_rounds = 0; !empty_ && idle_rounds < 10; reap()) {
    idle_rounds = signal_each(descendants_of(getpid()), SIGKILL) > 0 ? 0 : idle_rounds + 1;
    exits_.wait(10ms);
  }
}

void Children::reap() {
  for (;;) {
    int status = 0;
    rusage usage{};
    const pid_t pid = wait4(-1, &status, WNOHANG | __WALL, &usage);
    empty_ = pid < 0;
    if (pid <= 0) return;
    spent_.cpu_time += from_timeval(usage.ru_utime) + from_timeval(usage.ru_stime);
    spent_.largest = std::max(spent_.largest, kib(usage.ru_maxrss));
    // Its pid may since have gone to another descendant.
    if (const auto found = spawned_.find(pid); found != spawned_.end() && !found->second) {
      found->second = WIFSIGNALED(status) ? Exit{128 + WTERMSIG(status), true} : Exit{WEXITSTATUS(status)};
    }
  }
}

std::size_t Children::read_output() {
  std::array<char, kPipeSize> buffer;
  const ssize_t count = read(output_.read.get(), buffer.data(), buffer.size());
  if (count <= 0) return 0;
  printed_ = true;
  if (sink_) sink_({buffer.data(), static_cast<std::size_t>(count)});
  return static_cast<std::size_t>(count);
}

void Children::drain_output() {
  // A process that is still alive may print for ever, so only what is there now counts.
  for (std::size_t left = bytes_waiting(output_); left > 0;) {
    const std::size_t count = read_output();
    left = count == 0 ? 0 : left - std::min(left, count);
  }
}

void Children::describe(std::span<pollfd> descriptors) const {
  descriptors[kAnswersAt] = {line_.answers.read.get(), POLLIN, 0};
  descriptors[kOutputAt] = {output_.read.get(), POLLIN, 0};
  descriptors[kExitsAt] = {exits_.descriptor(), POLLIN, 0};
  descriptors[kRequestsAt] = {line_.unsent.empty() ? -1 : line_.requests.write.get(), POLLOUT, 0};
}

void Children::serve(std::span<const pollfd> descriptors) {
  if (descriptors[kRequestsAt].revents != 0) line_.push();
  if (descriptors[kOutputAt].revents != 0) read_output();
  if (descriptors[kExitsAt].revents != 0) {
    exits_.clear();
    reap();
  }
  // After reaping, so that a process's last words are heard by the time that it is known to be dead.
  if (line_.answers.read && (descriptors[kAnswersAt].revents | descriptors[kExitsAt].revents) != 0)
    line_.pull();
}

}  // namespace packrun::node
