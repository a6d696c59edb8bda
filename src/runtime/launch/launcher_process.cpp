#include "runtime/launch/launcher_process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <thread>
#include <utility>

#include "packrun/base/error.h"
#include "packrun/base/files.h"
#include "packrun/base/log.h"
#include "packrun/base/owned.h"
#include "packrun/base/ranges.h"
#include "packrun/base/subprocess.h"
#include "packrun/base/text.h"
#include "packrun/batch/launch.h"
#include "runtime/launch/supervisor.h"
#include "runtime/mpi/mpi_transport.h"
#include "runtime/stop_signals.h"

namespace packrun::runtime {
namespace {

[[noreturn]] void exec_launcher(std::vector<std::string> words, const Environment& environment, int input,
                                int output) {
  // A process group of its own keeps the terminal's Ctrl-C from the launcher, which might kill its ranks.
  ::setpgid(0, 0);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  // Batch systems signal every process, and mpirun would answer by killing its ranks within two seconds.
  block_stop_signals();
  sigset_t hangup;
  sigemptyset(&hangup);
  sigaddset(&hangup, SIGHUP);
  std::signal(SIGHUP, SIG_DFL);
  ::sigprocmask(SIG_UNBLOCK, &hangup, nullptr);
  std::signal(SIGTTOU, SIG_IGN);
  ::dup2(input, STDIN_FILENO);
  ::dup2(output, STDOUT_FILENO);
  ::clearenv();
  for (const auto& [name, value] : environment) ::setenv(name.c_str(), value.c_str(), 1);
  replace_process(std::move(words));
}

/// Runs one launcher and relays its output. Each LaunchStatus moves the deadline at which it is killed.
class LauncherProcess {
 public:
  LauncherProcess(const batch::LaunchLine& line, const LaunchToken& token,
                  const std::vector<std::string>& arguments, Duration longest_start)
      : token_(token), kill_at_(monotonic_now() + longest_start) {
    std::vector<std::string> words = line.words;
    words.push_back(own_executable());
    for (auto& word : with_token(token, arguments)) words.push_back(std::move(word));
    PipeEnds input = open_pipe();
    PipeEnds output = open_pipe();
    if (!input.read || !output.read) throw UserError("cannot make a pipe: " + describe_errno(errno));
    std::fflush(nullptr);
    pid_ = ::fork();
    if (pid_ < 0) throw UserError("cannot start a process: " + describe_errno(errno));
    if (pid_ == 0) exec_launcher(std::move(words), line.environment, input.read.get(), output.write.get());
    to_master_ = std::move(input.write);
    from_ranks_ = std::move(output.read);
    (void)write_all(to_master_.get(), {&kSupervisorPresent, 1});
  }

  LaunchResult wait() {
    int status = 0;
    while (::waitpid(pid_, &status, WNOHANG) == 0) {
      // The launcher exits soon after it closes its output.
      const Instant due = monotonic_now() + 250ms;
      relay_output(from_ranks_ ? 250ms : 5ms);
      if (kill_at_) *kill_at_ += standstill(due, monotonic_now(), 1s);
      for (const int signal : take_stop_signals()) forward_signal(signal);
      if (kill_at_ && monotonic_now() > *kill_at_) kill_launcher();
    }
    while (from_ranks_ && relay_output(0ms)) continue;
    (void)write_all(STDOUT_FILENO, pending_);
    if (result_.failure.empty()) {
      result_.failure = WIFEXITED(status) ? fmt::format("it exited with status {}", WEXITSTATUS(status))
                                          : fmt::format("signal {} killed it", WTERMSIG(status));
    }
    return result_;
  }

 private:
  void kill_after(Duration timeout) {
    const Instant at = monotonic_now() + timeout;
    kill_at_ = std::min(kill_at_.value_or(at), at);
  }

  /// First sends SIGHUP, which is not blocked and makes every launcher kill its ranks, and then SIGKILL.
  void kill_launcher() {
    ::kill(-pid_, std::exchange(killing_, true) ? SIGKILL : SIGHUP);
    kill_at_ = monotonic_now() + 4s;
    if (result_.failure.empty()) result_.failure = "its ranks did not answer";
  }

  void forward_signal(int signal) {
    (void)write_all(to_master_.get(), std::string(1, to_byte(signal)));
    // The master may not be up yet, or the launcher may not pass on standard input.
    if (!std::exchange(result_.signalled, true)) kill_after(10s);
  }

  /// Handles the ranks' status lines and prints their other output. Returns whether there was any.
  bool relay_output(std::chrono::milliseconds longest) {
    std::array<pollfd, 2> watched{{{from_ranks_.get(), POLLIN, 0}, {wakeup::fd(), POLLIN, 0}}};
    ::poll(watched.data(), watched.size(), static_cast<int>(longest.count()));
    wakeup::consume();
    if (watched[0].revents == 0) return false;
    std::array<char, 1 << 14> buffer{};
    const ssize_t length = ::read(from_ranks_.get(), buffer.data(), buffer.size());
    if (length <= 0) {
      (void)from_ranks_.close();
      return false;
    }
    pending_.append(buffer.data(), static_cast<std::size_t>(length));
    auto lines = split(pending_, '\n');
    std::string unfinished(lines.back());
    lines.pop_back();
    std::string for_user;
    for (const auto line : lines) {
      if (const auto status = parse_status(token_, line)) {
        handle(*status);
      } else {
        for_user.append(line).push_back('\n');
      }
    }
    (void)write_all(STDOUT_FILENO, for_user);
    pending_ = std::move(unfinished);
    return true;
  }

  void handle(const LaunchStatus& status) {
    switch (status.kind) {
      case LaunchStatus::Kind::no_interface:
        result_.refusal = status.text;
        return kill_after(0s);
      case LaunchStatus::Kind::wrong_launcher:
        result_.failure = status.text;
        return kill_after(5s);
      case LaunchStatus::Kind::started:
        result_.started = true;
        if (!result_.signalled && !killing_) kill_at_.reset();
        return;
      case LaunchStatus::Kind::signal_received:
        if (!result_.status && !killing_) kill_at_.reset();
        return;
      case LaunchStatus::Kind::exited:
        result_.status = static_cast<ExitStatus>(
            parse_integer(status.text).value_or(static_cast<int>(ExitStatus::internal_error)));
        return kill_after(20s);
      case LaunchStatus::Kind::ranks_missing:
        return kill_after(1s);
    }
  }

  LaunchToken token_;
  pid_t pid_ = -1;
  Fd to_master_;
  Fd from_ranks_;
  std::string pending_;  // Output since the last newline.
  std::optional<Instant> kill_at_;
  bool killing_ = false;
  LaunchResult result_;
};

}  // namespace

LaunchResult run_launcher(const batch::LaunchLine& line, const LaunchToken& token,
                          const std::vector<std::string>& arguments, Duration longest_start) {
  return LauncherProcess(line, token, arguments, longest_start).wait();
}

}  // namespace packrun::runtime
