#include "packrun/controller/run_controller.h"

#include <fmt/core.h>

#include <csignal>

#include "controller/run_loop.h"
#include "controller/run_result.h"
#include "packrun/base/log.h"
#include "packrun/base/text.h"

namespace packrun::controller {
namespace {

using namespace std::chrono_literals;

/// With the 250 ms that an ending takes to settle, a kill loses well under two seconds of results.
constexpr Duration kBetweenFlushes = 400ms;

std::string stop_signal_name(int signal) {
  if (signal == SIGINT) return "SIGINT";
  return signal == SIGUSR1 ? "SIGUSR1" : "SIGTERM";
}

}  // namespace

RunController::Impl::Impl(const workflow::Workflow& workflow, store::Disk& disk, RunIo& surroundings,
                          RunSettings settings)
    : workflow_(&workflow),
      disk_(&disk),
      surroundings_(&surroundings),
      settings_(std::move(settings)),
      errands_(surroundings),
      journal_(disk, settings_.run),
      watch_(settings_.nodes.size(), settings_.lease, surroundings.now()),
      setup_errors_(settings_.nodes.size()),
      started_at_(surroundings.now()) {
  if (settings_.time_left) job_end_ = started_at_ + *settings_.time_left;
  order::Prepare prepare{.run = settings_.run,
                         .folder = workflow.folder,
                         .state_folder = disk.full_path(""),
                         .setup = workflow.setup,
                         .env = workflow.env,
                         .packed_logs = workflow.packed_logs,
                         .scratch_dir = settings_.scratch_dir,
                         .lease = settings_.lease};
  while (prepare.state_folder.size() > 1 && prepare.state_folder.ends_with('/'))
    prepare.state_folder.pop_back();
  for (const workflow::Step& step : workflow.steps) prepare.steps.push_back(step.command);
  for (std::size_t i = 0; i < settings_.nodes.size(); ++i) surroundings.send(id_at<NodeId>(i), prepare);
  load();
}

void RunController::Impl::handle(NodeId node, protocol::Report&& report) {
  if (phase_ == Phase::over || watch_.standing(node) == HeartbeatMonitor::NodeLiveness::lost) return;
  const Instant now = surroundings_->now();
  watch_.heard(node, now);
  if (const auto* usage = std::get_if<report::Usage>(&report)) {
    watch_.note(node, *usage);
  } else if (const auto* ready = std::get_if<report::Ready>(&report)) {
    on_ready(node, *ready);
  } else if (const auto* signalled = std::get_if<report::Signalled>(&report)) {
    on_signal(node, signalled->signal, now);
  } else if (const auto* notice = std::get_if<report::Notice>(&report)) {
    log::warning(fmt::format("{}: {}", printable(settings_.nodes[index_of(node)].name), notice->text));
  }
  if (phase_ == Phase::working) scheduler().handle(node, std::move(report), now);
}

void RunController::Impl::on_signal(NodeId node, int signal, Instant now) {
  Duration longest_grace = Duration::max();
  // What is not saved by the scheduler's SIGKILL is lost.
  if (signal == SIGTERM && settings_.kill_wait) longest_grace = *settings_.kill_wait * 3 / 4;
  if (signal == SIGINT && node == NodeId{0}) {
    // A terminal and a launcher may both pass on one Ctrl-C.
    if (first_interrupt_ && now >= *first_interrupt_ + 100ms) longest_grace = {};
    if (!first_interrupt_) {
      first_interrupt_ = now;
      hint_at_ = now + 500ms;
    }
  }
  stop("stopped by " + stop_signal_name(signal), longest_grace, now);
}

Duration RunController::Impl::advance() {
  const Instant now = surroundings_->now();
  wake_ = now + 1s;
  try {
    errands_.rethrow_error();
    turn(now);
  } catch (const SaveError& error) {
    on_save_error(error, now);
    wake_ = now;
  } catch (const UserError&) {
    if (phase_ > Phase::opening) throw;
    refusal_ = std::current_exception();
    begin_leaving({ExitStatus::bad_input, "it was refused"}, now);
    wake_ = now;
  }
  if (phase_ == Phase::over) {
    if (refusal_) std::rethrow_exception(refusal_);
    conclusion_ = outcome_;
  }
  return std::max(wake_ - now, Duration{});
}

void RunController::Impl::turn(Instant now) {
  if (phase_ == Phase::over) return;
  if (job_end_ && phase_ < Phase::leaving) {
    // The scheduler has stopped its tasks before this. What is left of the margin is for saving.
    const Duration limit = settings_.time_limit.value_or(*job_end_ - started_at_);
    const Instant last = *job_end_ - std::clamp<Duration>(limit / 40, 300ms, 30s);
    if (now >= last) stop("the job's time is up", {}, now);
    if (now < last) wake_at(last);
  }
  watch_nodes(now);
  if (phase_ == Phase::entering) enter(now);
  if (phase_ == Phase::opening && !open_begun_) open();
  if (phase_ < Phase::leaving) keep_lease(now);
  if (phase_ == Phase::working) work(now);
  if (phase_ == Phase::leaving) leave(now);
  if (cannot_save_ || closing_ || phase_ == Phase::over) return;
  if (phase_ != Phase::entering) keep_journal(now);
  if (membership_) wake_at(membership_->advance(now));
}

void RunController::Impl::watch_nodes(Instant now) {
  if (now >= next_review_) {
    next_review_ = now + std::min<Duration>(1s, settings_.lease / 8);
    for (const auto [node, standing] : watch_.review(now)) {
      const std::string name = printable(settings_.nodes[index_of(node)].name);
      const std::string wait = to_string(2 * settings_.lease);
      if (standing == HeartbeatMonitor::NodeLiveness::lost) {
        const std::string reason = fmt::format("its node {} was silent for {}", name, wait);
        log::error(fmt::format("Node {} is lost; its tasks go to other nodes", name));
        surroundings_->abandon(node);
        if (phase_ > Phase::entering) {
          journal_.append(record::NodeLeft{static_cast<std::uint32_t>(node), surroundings_->wall(),
                                           fmt::format("it was silent for {}", wait)});
        }
        if (phase_ == Phase::working) scheduler().lose(node, protocol::Ending::lost, reason, now);
        continue;
      }
      const bool silent = standing == HeartbeatMonitor::NodeLiveness::silent;
      if (phase_ == Phase::working) scheduler().set_silent(node, silent);
      log::warning(
          silent ? fmt::format("Node {} is silent. It gets no work, and is given up after {}", name, wait)
                 : fmt::format("Node {} answers again", name));
    }
  }
  wake_at(next_review_);
}

void RunController::Impl::keep_journal(Instant now) {
  if (now >= next_pulse_) {
    next_pulse_ = now + std::min<Duration>(now - started_at_ < 60s ? 1s : 3s, settings_.lease / 8);
    write_pulse(now);
  }
  wake_at(next_pulse_);
  if (flushing_ || journal_.buffered() == 0) return;
  if (now < next_flush_) return wake_at(next_flush_);
  next_flush_ = now + std::min(stopped_at_ ? 50ms : kBetweenFlushes, settings_.lease / 8);
  flushing_ = true;
  errands_.run(
      IoQueue::journal, [this] { return journal_.flush(); },
      [this, asked_at = now](std::uint64_t /*length*/) {
        flushing_ = false;
        stalled_ = stalled_ || surroundings_->now() - flushed_at_ > settings_.lease / 2;
        flushed_at_ = asked_at;
      });
}

void RunController::Impl::write_pulse(Instant now) {
  record::Heartbeat pulse{.at = surroundings_->wall()};
  if (job_end_) pulse.time_left = std::max(*job_end_ - now, Duration{});
  if (work() != nullptr) {
    constexpr std::int64_t kLoadsAPulse = 64;
    pulse.eta = tally().eta;
    pulse.pending = step_waits(scheduler().pending_steps(now));
    if (pulses_++ % (1 + std::ssize(settings_.nodes) / kLoadsAPulse) == 0) {
      pulse.loads = watch_.take_loads(scheduler().resources());
    }
  }
  journal_.append(std::move(pulse));
}

// Others take this run for dead when its journal has stood still for two leases. So its nodes' leases are
// renewed only while the journal moves, and after a stall only once the claim log shows it still a member.
void RunController::Impl::keep_lease(Instant now) {
  if (phase_ != Phase::entering && !cannot_save_) {
    if (membership_->was_evicted()) {
      return stop("another run took this one for dead, and has its tasks", {}, now);
    }
    const bool moves = now - flushed_at_ <= settings_.lease / 2;
    if (!moves && !std::exchange(stalled_, true)) {
      log::warning(fmt::format("Nothing could be saved for {}; no task starts until the state folder answers",
                               to_string(now - flushed_at_)));
    }
    if (stalled_ && moves && membership_->can_propose()) {
      membership_->propose({.kind = multijob::Claim::Kind::stay},
                           [this](bool won) { stalled_ = stalled_ && !won; });
    }
    if (phase_ == Phase::working) {
      for (const RunId run : membership_->take_dead()) {
        journal_.append(record::RunFoundDead{run});
        dead_runs_.push_back(run);
      }
    }
  }
  if (stalled_) return;
  if (now >= next_renewal_ || !dead_runs_.empty()) {
    next_renewal_ = now + std::min<Duration>(5s, settings_.lease / 8);
    for (const NodeId node : watch_.renewable(now)) {
      surroundings_->send(node, order::Renew{dead_runs_, watch_.clock_of(node)});
    }
    dead_runs_.clear();
  }
  wake_at(next_renewal_);
}

void RunController::Impl::work(Instant now) {
  if (give_up_at_ && now >= *give_up_at_) give_up_on_nodes(now);
  if (give_up_at_) wake_at(*give_up_at_);
  if (hint_at_ && now >= *hint_at_) {
    hint_at_.reset();
    if (scheduler().running() > 0) log::info("Waiting for tasks to stop. Ctrl-C again stops them at once");
  }
  if (hint_at_) wake_at(*hint_at_);
  run_scheduler(now);
  if (!cannot_save_ && !resigning_ && !stalled_ && !membership_->was_evicted())
    wake_at(teamwork_->advance(now));
  leave_if_done(now);
}

void RunController::Impl::run_scheduler(Instant now) {
  work_->set_generations({membership_->generation(), membership_->claims().generation()});
  scheduler().set_paused(stalled_ || resigning_);
  wake_at(scheduler().advance(now).value_or(Instant::max()));
  scheduler::Actions& actions = scheduler().actions();
  for (auto& [node, order] : actions.orders) surroundings_->send(node, std::move(order));
  actions.orders.clear();
  for (const auto& [node, reason] : std::exchange(actions.drained_nodes, {})) {
    log::error(
        fmt::format("Node {} is set aside: {}", printable(settings_.nodes[index_of(node)].name), reason));
    journal_.append(record::NodeLeft{static_cast<std::uint32_t>(node), surroundings_->wall(), reason});
  }
  work_->act();
}

void RunController::Impl::set_time_left(Duration left) {
  const Instant now = surroundings_->now();
  if (job_end_ && settings_.time_limit) *settings_.time_limit += now + left - *job_end_;
  job_end_ = now + left;
  if (phase_ == Phase::working) scheduler().set_time_left(now, left, settings_.time_limit.value_or(left));
}

void RunController::Impl::drain() {
  if (std::exchange(draining_, true)) return;
  if (phase_ == Phase::working) scheduler().drain();
}

RunProgress RunController::Impl::tally() {
  RunProgress tally = count_tasks(work_->graph());
  tally.running = scheduler().running();
  tally.pending -= tally.running;
  tally.eta = scheduler().eta(surroundings_->now());
  if (tally.eta)
    *tally.eta /= static_cast<std::int64_t>(std::max<std::size_t>(membership_->claims().size(), 1));
  return tally;
}

RunController::RunController(const workflow::Workflow& workflow, store::Disk& disk, RunIo& surroundings,
                             RunSettings settings)
    : impl_(std::make_unique<Impl>(workflow, disk, surroundings, std::move(settings))) {}
RunController::~RunController() = default;

void RunController::handle(NodeId node, protocol::Report&& report) { impl_->handle(node, std::move(report)); }
Duration RunController::advance() { return impl_->advance(); }
const std::optional<RunResult>& RunController::result() const { return impl_->conclusion(); }
void RunController::set_time_left(Duration left) { impl_->set_time_left(left); }
void RunController::drain() { impl_->drain(); }
bool RunController::is_open() const { return impl_->work() != nullptr; }
RunProgress RunController::progress() { return impl_->tally(); }
graph::Backlog RunController::backlog() { return impl_->work()->scheduler().backlog(); }

}  // namespace packrun::controller
