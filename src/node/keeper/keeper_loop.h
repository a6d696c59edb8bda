#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "node/ipc/message_channel.h"
#include "node/keeper/memory/memory_files.h"
#include "node/keeper/process/child_processes.h"
#include "node/os/procfs.h"

namespace packrun::node {

/// When a command times out, by the RunningClock, and how it is then stopped.
struct StopPolicy {
  Instant timeout = Instant::max();
  int stop_signal = SIGTERM;
  Duration timeout_grace{};
  bool expects_handler = false;  ///< Its step says that it saves itself on its stop signal.
};

/// A keeper's event loop, which waits on the agent's socket and on the child processes at once. Stop, Revoke,
/// Finish and the measurements are handled on arrival, and other messages are queued for take(). While the
/// node's lease has lapsed, it keeps the tasks' processes stopped.
class KeeperLoop {
 public:
  using Condition = std::function<bool()>;

  /// Runs the timers that are due, and returns when the next one is. It is called before each wait.
  using TimerCallback = std::function<Instant()>;

  KeeperLoop(Fd socket, SharedState& shared, KeeperState& state, TimerCallback run_timers);

  ChildProcesses& children() { return children_; }
  MemoryFiles& files() { return files_; }
  SharedState& shared() { return shared_; }
  KeeperState& state() { return state_; }
  /// By the RunningClock.
  Instant now() const { return shared_.clock.now(); }
  /// From now on its processes are tasks, or else with null a `setup` and its daemons, which no lease covers.
  void set_context(const NodeContext* context);
  /// The stop signal that the running attempt has sent to its keeper, or zero.
  int signal_from_task() const { return signal_from_task_; }
  /// Has watch() stop the command, and return Ending::failed.
  void fail_attempt() { must_fail_ = true; }

  /// Removes and returns the oldest queued message.
  std::optional<ToKeeper> take();
  bool has_work() const { return !work_.empty(); }
  /// Whether the agent has sent Finish or has closed its socket.
  bool finishing() const { return link_ != AgentLink::open; }
  bool connected() const { return link_ != AgentLink::closed; }
  /// Whether the guard has killed the latest launch. Each kill is returned once.
  bool take_guard_kill();
  /// What the attempt's files in memory held when the guard killed it. Each figure is returned once.
  std::optional<Bytes> take_files_at_kill() { return std::exchange(files_at_kill_, std::nullopt); }
  /// Call when a command has ended by itself. If the kernel has killed a process meanwhile, it waits for the
  /// guard to examine that, and returns whether the process may have been the command's.
  bool may_have_lost_process(const report::Ended& ended);

  /// Queues a message. Messages are batched for a few milliseconds, as long as enough work is queued.
  void send(const FromKeeper& message);
  void flush();
  /// Blocks until all messages are sent, or for five seconds.
  void flush_fully();

  /// Handles one round of events, or returns at `deadline`.
  void wait(Instant deadline);
  /// The same, with a deadline by the RunningClock.
  void wait_running(Instant deadline);
  /// Waits while the lease has lapsed. False if the attempt is told to stop first.
  bool await_lease();
  /// Waits until `finished` or `deadline`, and returns Ending::none. If the command must be stopped first, it
  /// gets its stop signal and grace period here, and the reason is returned: timed_out, interrupted,
  /// crowded_out, or failed after fail_attempt(). The caller then kills what is left.
  protocol::Ending watch(const StopPolicy& policy, const Condition& finished,
                         Instant deadline = Instant::max());
  /// As watch(), for `finally`, which gets no stop signal but has only kFinallyTimeout once the run stops.
  protocol::Ending watch_finally(Instant timeout, const Condition& finished);

 private:
  enum class AgentLink : std::uint8_t { open, finishing, closed };

  void on_message(ToKeeper message);
  void return_queued();
  /// Why the command must be killed with no grace period, or Ending::none.
  protocol::Ending reason_to_kill();
  /// Notes the files of a task that the guard has stopped, and gives it a moment to remove them.
  void let_clean_up();
  void on_signal(const ChildExits::Signal& signal);
  /// Stops or continues the tasks' processes, as the lease asks.
  void follow_lease();
  /// When a command that began to stop at `began` is to get its stop signal.
  Instant signal_time(const StopPolicy& policy, Instant began, Instant grace_end) const;

  KeeperChannel channel_;
  SharedState& shared_;
  KeeperState& state_;
  TimerCallback run_timers_;
  ChildProcesses children_;
  MemoryFiles files_;
  std::optional<Bytes> files_at_kill_;
  ProcFile oom_counter_;
  Instant oom_counter_read_;
  std::vector<ToKeeper> arrived_;
  std::deque<ToKeeper> work_;
  std::optional<Instant> kill_at_;  // The end of the grace period that a Stop gave.
  int stop_cause_ = 0;              // Of that Stop.
  int signal_from_task_ = 0;
  bool must_fail_ = false;
  std::optional<ChildExits::Signal> outside_signal_;  // The latest stop signal from anyone else.
  bool runs_tasks_ = false;
  bool in_batch_job_ = false;
  bool paused_ = false;
  AgentLink link_ = AgentLink::open;
  std::optional<Instant> send_by_;
  std::size_t unsent_ends_ = 0;
};

/// Runs a `setup` script in bash, and returns the environment and limits that it leaves.
SetupResult run_setup(KeeperLoop& loop, const RunSetup& setup);

}  // namespace packrun::node
