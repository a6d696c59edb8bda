#pragma once

#include <optional>
#include <string>

#include "node/command.h"
#include "node/diagnosis.h"
#include "node/post.h"
#include "node/task_environment.h"

namespace packrun::node {

/// How a command went.
struct Result {
  Cut cut = Cut::none;
  std::int32_t exit_code = -1;
  std::string failure;  ///< Empty if it succeeded.
  Spent spent;
  std::optional<MemoryComplaint> complaint;
};

/// Starts and sees out the commands of one step: `run`, once for each task or once for many, and `finally`.
class Executor {
 public:
  Executor(Post& post, const Assign& assignment, const TaskVariables& variables);

  /// The task that `variables` are set for. No process of it is left, unless it is persistent.
  Result run(const std::string& folder, std::optional<Duration> timeout);
  Result run_finally(const std::string& folder, std::optional<Duration> timeout, std::int32_t exit_code);

  /// Ends a persistent process by ending its input. Returns what went wrong, or nothing.
  std::string retire(Duration patience);
  /// Between tasks: clears away a persistent process that has died or must die. Returns what it did
  /// wrong, or nothing.
  std::string tend();

 private:
  /// A persistent process.
  struct Server {
    pid_t pid = 0;
    std::string folder;
    bool has_answered = false;
    Instant measured;
    Spent so_far;  ///< Its CPU time in all, and its latest peak.
  };

  std::optional<pid_t> spawn(Variables values, const std::string& folder, Children::Input input);
  std::optional<Program> without_shell();
  Result run_once(const std::string& folder, const Limits& limits);
  /// Gives a command's other processes a moment, kills them, and tells how it ended.
  Result conclude(pid_t pid, Cut cut, const Limits& limits);

  Result ask_server(const std::string& folder, const Limits& limits);
  Result end_server(Cut cut, const Limits& limits);
  Spent measure_server(Server& server) const;

  Post& post_;
  Children& children_;
  const Assign& assignment_;
  const TaskVariables& variables_;
  EnvironmentBlock block_;
  std::optional<SimpleCommand> simple_;
  Program shell_;
  struct {
    std::string name, search_path;
    std::optional<std::string> path;
  } found_;
  std::optional<Server> server_;
};

}  // namespace packrun::node
