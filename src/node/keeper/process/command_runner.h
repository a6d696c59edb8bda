#pragma once

#include <optional>
#include <string>

#include "node/keeper/keeper_loop.h"
#include "node/keeper/process/shell_command.h"
#include "node/keeper/process/task_environment.h"

namespace packrun::node {

/// Runs the commands of one step: `run`, once for each task or as a persistent process, and `finally`. A
/// result has the exit code, the usage and, after a failure, the reason. Its `ending` is why the keeper
/// stopped the command, or Ending::none if the command ended by itself.
class CommandRunner {
 public:
  CommandRunner(KeeperLoop& loop, const AssignStep& assignment, const TaskVariables& variables);

  /// Runs the task that `variables` are set for. No process of it is left, unless the step is persistent.
  report::Ended run(const std::string& folder, std::optional<Duration> timeout);
  report::Ended run_finally(const std::string& folder, std::optional<Duration> timeout,
                            std::int32_t exit_code);

  /// Ends a persistent process by closing its input. Returns an error message, or an empty string.
  std::string retire(Duration timeout);
  /// Between tasks, reaps a persistent process that has died or must die. Returns how it broke the protocol,
  /// or an empty string.
  std::string check_persistent();

 private:
  /// The process that serves the tasks of a persistent step.
  struct PersistentProcess {
    pid_t pid = 0;
    std::string folder;
    bool has_answered = false;
    Instant measured;
    ChildUsage total_usage;  ///< Its total CPU time, and its latest peak.
  };

  std::optional<pid_t> spawn(Variables values, const std::string& folder, ChildProcesses::Input input);
  std::optional<Invocation> without_shell();
  /// Gives a command's remaining processes a moment to exit, kills them, and returns its result.
  report::Ended finish_command(pid_t pid, protocol::Ending killed, const StopPolicy& policy);
  report::Ended take_result(pid_t pid, protocol::Ending killed);

  report::Ended run_persistent(const std::string& folder, const StopPolicy& policy);
  report::Ended end_persistent(protocol::Ending killed, const StopPolicy& policy);
  ChildUsage measure_persistent(PersistentProcess& process) const;

  KeeperLoop& loop_;
  ChildProcesses& children_;
  const AssignStep& assignment_;
  const TaskVariables& variables_;
  EnvironmentBlock block_;
  std::optional<SimpleCommand> simple_;
  Invocation shell_;
  struct {
    std::string name, search_path;
    std::optional<std::string> path;
  } cached_;  // The last search of PATH, which most tasks would repeat.
  std::optional<PersistentProcess> persistent_;
};

}  // namespace packrun::node
