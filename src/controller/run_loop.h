#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "controller/action_executor.h"
#include "controller/heartbeat_monitor.h"
#include "controller/work_sharing.h"
#include "packrun/controller/run_controller.h"
#include "packrun/multijob/membership.h"

namespace packrun::controller {

class RunController::Impl {
 public:
  Impl(const workflow::Workflow& workflow, store::Disk& disk, RunIo& surroundings, RunSettings settings);

  void handle(NodeId node, protocol::Report&& report);
  Duration advance();
  void set_time_left(Duration left);
  void drain();
  RunProgress tally();

  const std::optional<RunResult>& conclusion() const { return conclusion_; }
  ActionExecutor* work() const { return teamwork_ ? work_.get() : nullptr; }

 private:
  enum class Phase : std::uint8_t {
    entering,  // Not yet in the claim log, and nothing is written.
    opening,   // A member, working out what there is to do.
    working,
    leaving,
    over,
  };

  void wake_at(Instant when) { wake_ = std::min(wake_, when); }
  scheduler::Scheduler& scheduler() { return work_->scheduler(); }

  // coordinator.cpp: each turn of the loop.
  void turn(Instant now);
  void on_signal(NodeId node, int signal, Instant now);
  void watch_nodes(Instant now);
  void keep_journal(Instant now);
  void write_pulse(Instant now);
  void keep_lease(Instant now);
  void work(Instant now);
  void run_scheduler(Instant now);

  // entering.cpp
  void load();
  void on_ready(NodeId node, const report::Ready& ready);
  void enter(Instant now);
  void refuse_to_join(const multijob::Member& other) const;
  bool continues(const store::RunHistory& run) const;
  bool continues_a_submission() const;
  void begin_journal();
  void open();
  void on_open();

  // leaving.cpp
  void stop(std::string reason, Duration longest_grace, Instant now);
  void give_up_on_nodes(Instant now);
  bool has_no_reason_to_stay(Instant now);
  RunResult weigh(Instant now);
  void leave_if_done(Instant now);
  void begin_leaving(RunResult conclusion, Instant now);
  void leave(Instant now);
  void close();
  void on_save_error(const SaveError& error, Instant now);

  const workflow::Workflow* workflow_;
  store::Disk* disk_;
  RunIo* surroundings_;
  RunSettings settings_;
  AsyncRunner errands_;
  store::JournalWriter journal_;
  HeartbeatMonitor watch_;
  std::unique_ptr<store::History> history_;
  std::optional<multijob::Membership> membership_;
  std::unique_ptr<ActionExecutor> work_;
  std::optional<WorkSharing> teamwork_;

  Phase phase_ = Phase::entering;
  std::vector<std::optional<std::string>> setup_errors_;  // By node, once it is ready; empty if it works.
  std::optional<Environment> environment_;
  std::vector<RunId> dead_runs_;  // Not yet told to the nodes.
  std::optional<Instant> job_end_;
  bool joins_ = false;
  bool open_begun_ = false;

  Instant started_at_, wake_, next_review_, next_pulse_, next_flush_, next_renewal_;
  Instant flushed_at_;  // When the latest flush that succeeded was asked for.
  std::int64_t pulses_ = 0;
  bool flushing_ = false;
  bool stalled_ = false;  // Others may have taken it for dead.

  std::string stopped_by_;
  std::optional<Instant> stopped_at_, give_up_at_, idle_since_;
  std::optional<Instant> first_interrupt_, hint_at_;
  bool draining_ = false;
  bool resigning_ = false;           // An entry to leave is under way, which another run's may overtake.
  bool left_tasks_running_ = false;  // Perhaps, on a node that did not answer.
  bool closing_ = false;
  bool cannot_save_ = false;
  Instant leave_by_;
  RunResult outcome_;
  std::exception_ptr refusal_;
  std::optional<RunResult> conclusion_;
};

}  // namespace packrun::controller
