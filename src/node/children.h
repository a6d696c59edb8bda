#pragma once

#include <poll.h>
#include <sys/types.h>

#include <csignal>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "packrun/base/owned.h"
#include "packrun/base/units.h"

namespace packrun::node {

sigset_t only_child_signal();

/// Readable when a child has ended. SIGCHLD must be blocked.
class ChildExits {
 public:
  ChildExits();
  int descriptor() const { return signals_.get(); }
  void clear() const;
  void wait(Duration longest) const;

 private:
  Fd signals_;
};

struct Program {
  std::string path;
  std::vector<std::string> arguments;
};

struct Exit {
  int code = 0;  ///< 128 plus the signal, if one killed it.
  bool by_signal = false;
};

/// What the processes that were reaped had used.
struct Spent {
  Duration cpu_time{};
  Bytes largest;  ///< The peak of the largest one.
};

struct Pipe {
  Fd read;
  Fd write;
};

/// A command's standard input and its descriptor 3.
struct Line {
  Pipe requests;
  Pipe answers;
  std::string unsent;
  std::string heard;

  void say(std::string text);
  /// Whether some of what was said has not been read.
  bool unread() const;
  /// The command sees the end of its input.
  void hang_up();
  /// Moves what can be moved now.
  void push();
  void pull();
};

/// All descendants of a keeper, which is a subreaper, so that none can get away.
class Children {
 public:
  using OutputSink = std::function<void(std::string_view)>;
  enum class Input : std::uint8_t { none, line };
  static constexpr std::size_t kDescriptors = 4;

  Children();

  /// In a process group of its own, and in `folder` unless that is empty. On failure errno says why.
  std::optional<pid_t> spawn(const Program& program, char* const* environment, const std::string& folder,
                             Input input);
  /// How a spawned process ended, if it has.
  std::optional<Exit> exit_of(pid_t pid) const;
  void forget(pid_t pid) { spawned_.erase(pid); }
  bool empty() const { return empty_; }
  Spent take_spent() { return std::exchange(spent_, {}); }
  Line& line() { return line_; }

  void signal_all(int signal) const;
  /// Returns once all are reaped, but for any that have become another user's.
  void kill_all();

  /// Gets their standard output and error.
  void set_sink(OutputSink sink) { sink_ = std::move(sink); }
  /// Passes on what has been printed so far.
  void drain_output();

  /// Fills in kDescriptors entries to wait on, and then deals with those that are ready.
  void describe(std::span<pollfd> descriptors) const;
  void serve(std::span<const pollfd> descriptors);

 private:
  void reap();
  std::size_t read_output();

  ChildExits exits_;
  // The keeper holds both ends, so one pipe serves all its tasks and an exit wakes it only once.
  Pipe output_;
  bool printed_ = false;
  Line line_;
  OutputSink sink_;
  std::map<pid_t, std::optional<Exit>> spawned_;
  Spent spent_;
  bool empty_ = true;
};

}  // namespace packrun::node
