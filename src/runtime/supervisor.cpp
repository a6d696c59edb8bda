#include "runtime/supervisor.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <random>
#include <thread>
#include <utility>

#include "packrun/base/failure.h"
#include "packrun/base/files.h"
#include "packrun/base/log.h"
#include "packrun/base/owned.h"
#include "packrun/base/text.h"
#include "packrun/batch/launch.h"
#include "runtime/mpi/mpi_transport.h"
#include "runtime/stop_signals.h"

namespace packrun::runtime {
namespace {

using namespace std::chrono_literals;

struct Pipe {
  Fd read;
  Fd write;
};

Pipe make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw UserError("cannot make a pipe: " + describe_errno(errno));
  return {Fd(ends[0]), Fd(ends[1])};
}

[[noreturn]] void become_launcher(std::vector<std::string> words, const Environment& environment, int input,
                                  int output) {
  // Out of the way of the terminal's Ctrl-C, which each launcher takes in its own way.
  ::setpgid(0, 0);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  // Schedulers signal every process, and mpirun would answer by killing its ranks within two seconds.
  block_stop_signals();
  std::signal(SIGHUP, SIG_DFL);
  std::signal(SIGTTOU, SIG_IGN);
  ::dup2(input, STDIN_FILENO);
  ::dup2(output, STDOUT_FILENO);
  ::clearenv();
  for (const auto& [name, value] : environment) ::setenv(name.c_str(), value.c_str(), 1);
  replace_process(std::move(words));
}

/// How a launch went.
struct Outcome {
  bool came_up = false;
  bool stopped = false;  ///< A stop signal came.
  std::optional<ExitStatus> status;
  std::string refusal;
  std::string trouble;  ///< Why there is no status.
};

/// One start of one launcher.
class Launch {
 public:
  Launch(const batch::LaunchLine& line, const Ticket& ticket, const std::vector<std::string>& arguments)
      : ticket_(ticket) {
    std::vector<std::string> words = line.words;
    words.push_back(own_executable());
    for (auto& word : with_ticket(ticket, arguments)) words.push_back(std::move(word));
    Pipe input = make_pipe();
    Pipe output = make_pipe();
    std::fflush(nullptr);
    pid_ = ::fork();
    if (pid_ < 0) throw UserError("cannot start a process: " + describe_errno(errno));
    if (pid_ == 0) become_launcher(std::move(words), line.environment, input.read.get(), output.write.get());
    to_master_ = std::move(input.write);
    from_ranks_ = std::move(output.read);
    (void)write_all(to_master_.get(), {&kSupervisorIsThere, 1});
  }

  Outcome wait() {
    int status = 0;
    while (::waitpid(pid_, &status, WNOHANG) == 0) {
      // The end of its output comes just before the launcher's own.
      relay_output(from_ranks_ ? 250ms : 5ms);
      for (const int signal : take_stop_signals()) pass_on(signal);
      if (give_up_at_ && monotonic_now() > *give_up_at_) end_launcher();
    }
    while (from_ranks_ && relay_output(0ms)) {
    }
    (void)write_all(STDOUT_FILENO, pending_);
    if (outcome_.trouble.empty()) {
      outcome_.trouble = WIFEXITED(status) ? fmt::format("it exited with status {}", WEXITSTATUS(status))
                                           : fmt::format("signal {} killed it", WTERMSIG(status));
    }
    return outcome_;
  }

 private:
  void give_up_after(Duration patience) {
    const Instant at = monotonic_now() + patience;
    give_up_at_ = std::min(give_up_at_.value_or(at), at);
  }

  /// SIGHUP is not blocked, and makes each launcher kill its ranks.
  void end_launcher() {
    ::kill(-pid_, std::exchange(ending_, true) ? SIGKILL : SIGHUP);
    give_up_at_ = monotonic_now() + 4s;
    if (outcome_.trouble.empty()) outcome_.trouble = "its ranks did not answer";
  }

  void pass_on(int signal) {
    (void)write_all(to_master_.get(), std::string(1, to_byte(signal)));
    // The master may not be up yet, or the launcher may not pass on standard input.
    if (!std::exchange(outcome_.stopped, true)) give_up_after(10s);
  }

  /// Returns whether there was any.
  bool relay_output(std::chrono::milliseconds longest) {
    std::array<pollfd, 2> watched{{{from_ranks_.get(), POLLIN, 0}, {doorbell::descriptor(), POLLIN, 0}}};
    ::poll(watched.data(), watched.size(), static_cast<int>(longest.count()));
    doorbell::answer();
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
      if (const auto word = find_word(ticket_, line)) {
        hear(*word);
      } else {
        for_user.append(line).push_back('\n');
      }
    }
    (void)write_all(STDOUT_FILENO, for_user);
    pending_ = std::move(unfinished);
    return true;
  }

  void hear(const Word& word) {
    switch (word.kind) {
      case Word::Kind::refused:
        outcome_.refusal = word.text;
        return give_up_after(0s);
      case Word::Kind::misfit:
        outcome_.trouble = word.text;
        return give_up_after(5s);
      case Word::Kind::up:
        outcome_.came_up = true;
        if (!outcome_.stopped && !ending_) give_up_at_.reset();
        return;
      case Word::Kind::heard:
        if (!outcome_.status && !ending_) give_up_at_.reset();
        return;
      case Word::Kind::status:
        outcome_.status =
            static_cast<ExitStatus>(parse_integer(word.text).value_or(static_cast<int>(kOwnBug)));
        return give_up_after(20s);
      case Word::Kind::ragged:
        return give_up_after(1s);
    }
  }

  Ticket ticket_;
  pid_t pid_ = -1;
  Fd to_master_;
  Fd from_ranks_;
  std::string pending_;  // The start of a line.
  std::optional<Instant> give_up_at_ = monotonic_now() + 10min;
  bool ending_ = false;
  Outcome outcome_;
};

std::string setting(const JobSettings& settings, const std::string& key) {
  const auto found = settings.find(key);
  return found == settings.end() ? "" : join(found->second.values, " ");
}

std::string random_token() {
  std::random_device random;
  return fmt::format("packrun-{:08x}{:08x}", random(), random());
}

}  // namespace

ExitStatus supervise(const batch::Allocation& allocation, const WorldOptions& options,
                     const Environment& environment) {
  const JobSettings settings = options.before_launch ? options.before_launch() : JobSettings{};
  const std::string launcher = setting(settings, "launcher");
  const Ticket ticket{random_token(), static_cast<int>(allocation.nodes.size()),
                      setting(settings, "interface")};
  if (ticket.interface.find(',') != std::string::npos) {
    throw UserError(fmt::format("interface '{}' is not one name", printable(ticket.interface)),
                    "name one, such as ib0");
  }
  const std::vector<batch::LaunchLine> lines =
      launcher.empty() ? batch::launch_lines(allocation,
                                             batch::find_launch_tools(mpi_family(), built_with_mpiexec(),
                                                                      allocation, environment),
                                             {ticket.interface, options.beside_a_run}, environment)
                       : std::vector{batch::custom_launch_line(launcher, environment)};
  catch_stop_signals();
  std::string troubles;
  for (const batch::LaunchLine& line : lines) {
    log::info(fmt::format("starting on {} with {}", count_of(ticket.nodes, "node"), printable(line.summary)));
    const Outcome outcome = Launch(line, ticket, options.arguments).wait();
    if (outcome.status) return *outcome.status;
    if (!outcome.refusal.empty())
      throw UserError(outcome.refusal, "set `interface` in [job] to one that every node has");
    if (outcome.came_up) {
      log::warning(
          fmt::format("the launcher ended before the run did ({}); run the same command again to resume",
                      outcome.trouble));
      if (options.after_killed) options.after_killed();
    }
    if (outcome.came_up || outcome.stopped) return ExitStatus::stopped_early;
    troubles += fmt::format("\n  {}: {}", printable(line.summary), outcome.trouble);
  }
  throw UserError(
      fmt::format("could not start on the job's {}{}", count_of(ticket.nodes, "node"), troubles),
      fmt::format(
          "set `launcher` in [job] to a line that starts one {} rank on each node and passes on standard "
          "input and output",
          mpi_family() == batch::MpiFamily::open_mpi ? "Open MPI" : "MPICH"));
}

void tell_supervisor(const Ticket& ticket, const Word& word) {
  std::fflush(stdout);
  (void)write_all(STDOUT_FILENO, to_line(ticket, word));
}

void listen_to_supervisor(const Ticket& ticket) {
  std::thread([ticket] {
    block_stop_signals();
    bool was_there = false;
    for (char byte = 0; ::read(STDIN_FILENO, &byte, 1) == 1;) {
      was_there = true;
      if (byte == kSupervisorIsThere) continue;
      note_stop_signal(to_signal(byte), SignalPath::supervisor);
      (void)write_all(STDOUT_FILENO, to_line(ticket, {Word::Kind::heard}));
    }
    if (was_there) note_stop_signal(SIGTERM, SignalPath::supervisor);
  }).detach();
}

void replace_process(std::vector<std::string> words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (auto& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  ::execvp(pointers.front(), pointers.data());
  fmt::print(stderr, "cannot run {}: {}\n", printable(words.front()), describe_errno(errno));
  ::_exit(127);
}

}  // namespace packrun::runtime
