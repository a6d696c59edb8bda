#include "packrun/runtime/master.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "runtime/live_run_io.h"
#include "runtime/progress_printer.h"

namespace packrun::runtime {
namespace {

/// A larger run gets no summary, which needs the whole history in memory, and skips its last compaction if it
/// changed no task.
constexpr std::int64_t kMostTasksOfSmallRun = 200'000;

Duration configured_lease(Duration usual) {
  const auto text = lookup(current_environment(), "PACKRUN_LEASE");
  if (!text) return usual;
  try {
    if (const Duration lease = parse_duration(*text); lease >= 1s) return lease;
  } catch (const UserError& error) {
    throw UserError("PACKRUN_LEASE: " + error.diagnostics().front().problem, error.diagnostics().front().fix);
  }
  throw UserError("PACKRUN_LEASE is under a second", "give at least 1s, or unset it");
}

controller::RunSettings settings_for(const NodeLinks& links, const RunOptions& options,
                                     submit::JobAssignment assignment) {
  controller::RunSettings settings{.run = random_run_id(),
                                   .owner = {own_process_id()},
                                   .version = options.version,
                                   .nodes = links.nodes(),
                                   .selection = options.selection,
                                   .overrides = options.overrides,
                                   .shape = options.role.shape,
                                   .submission = std::move(assignment.submission),
                                   .scope = std::move(assignment.scope),
                                   .scratch_dir = options.scratch_dir};
  settings.lease = configured_lease(settings.lease);
  if (const auto& job = links.allocation()) {
    settings.owner = {settings.owner.process, job->scheduler, job->job, job->restarts};
    settings.time_limit = job->time_limit;
    settings.time_left = job->time_left;
    settings.kill_wait = job->kill_wait;
  }
  if (options.time) {
    settings.time_limit = std::min(*options.time, settings.time_limit.value_or(*options.time));
    settings.time_left = std::min(*options.time, settings.time_left.value_or(*options.time));
  }
  if (settings.time_left) *settings.time_left -= monotonic_now() - options.started;
  return settings;
}

/// Times work that is repeated on an IoQueue, so that one repetition ends before the next begins.
struct RecurringWork {
  Instant due;
  bool busy = false;

  bool begin(Instant now) { return now >= due && !std::exchange(busy, true); }
  void end(Duration interval) { *this = {monotonic_now() + interval, false}; }
};

/// Feeds the RunController with reports and finished I/O, and starts the periodic work that it does not own.
class MasterLoop {
 public:
  MasterLoop(NodeLinks& links, const workflow::Workflow& workflow, const RunOptions& options,
             store::Disk& disk, submit::JobChainManager& chain, controller::RunSettings settings)
      : links_(&links),
        disk_(&disk),
        chain_(&chain),
        io_(links),
        queries_time_(links.allocation() && settings.time_left && !options.time),
        job_end_(monotonic_now() + settings.time_left.value_or(Duration{})),
        time_query_{monotonic_now() + time_query_interval()},
        compaction_{monotonic_now() + 15s},
        controller_(workflow, disk, io_, std::move(settings)) {}
  ~MasterLoop() { io_.stop(); }

  controller::RunController& run_controller() { return controller_; }

  controller::RunResult run(ProgressPrinter& printer) {
    for (;;) {
      io_.deliver();
      async_.rethrow_error();
      const Duration wait = controller_.advance();
      if (controller_.result()) return *controller_.result();
      const Instant now = monotonic_now();
      if (queries_time_ && time_query_.begin(now)) query_time();
      if (controller_.is_open() && chain_update_.begin(now)) update_chain();
      if (controller_.is_open() && compaction_.begin(now)) compact();
      const Instant next_line = printer.print_progress(controller_, now);
      for (auto& [node, report] : links_->receive(std::min(wait, next_line - now))) {
        controller_.handle(node, std::move(report));
      }
    }
  }

 private:
  /// The time limit is queried more often near the job's end, which is when people extend it.
  Duration time_query_interval() const {
    return std::clamp<Duration>((job_end_ - monotonic_now()) / 8, 3s, 2min);
  }

  void query_time() {
    const auto ask = [this] {
      const Instant asked = monotonic_now();
      const auto left = batch::query_time_left(*links_->allocation());
      return left ? std::optional(asked + *left) : std::nullopt;
    };
    async_.run(IoQueue::queries, ask, [this](std::optional<Instant> end) {
      // Batch systems count in whole seconds.
      if (end && std::chrono::abs(*end - job_end_) > 3s) {
        job_end_ = *end;
        const Duration left = std::max(job_end_ - monotonic_now(), Duration{});
        log::info(fmt::format("The job's time limit was changed: {} left", to_string(left)));
        controller_.set_time_left(left);
      }
      time_query_.end(time_query_interval());
    });
  }

  void update_chain() {
    const auto update = [this, backlog = controller_.backlog()] { return chain_->update(backlog); };
    async_.run(IoQueue::job_chain, update, [this](bool must_leave) {
      if (must_leave) controller_.stop_starting();
      chain_update_.end(1s);
    });
  }

  /// Keeps the journals' tails short for `status`, and takes at most a twentieth of the run's time.
  void compact() {
    const Instant began = monotonic_now();
    io_.defer(
        IoQueue::checkpoint, [this] { compact_or_warn<std::exception>(*disk_); },
        [this, began] { compaction_.end(std::max<Duration>(60s, 20 * (monotonic_now() - began))); });
  }

  NodeLinks* links_;
  store::Disk* disk_;
  submit::JobChainManager* chain_;
  LiveRunIo io_;
  AsyncRunner async_{io_};
  bool queries_time_;
  Instant job_end_;
  RecurringWork time_query_, chain_update_, compaction_;
  controller::RunController controller_;
};

/// Writes the last checkpoint and prints the summary. The journal is closed, so a kill here loses nothing.
void write_checkpoint_at_end(store::Disk& disk, const controller::RunProgress& progress,
                             const RunOptions& options, controller::RunResult& result) {
  try {
    const bool is_large = progress.total() > kMostTasksOfSmallRun;
    if (is_large && result.attempts == 0 && store::checkpoint_has_every_task(disk)) return;
    store::compact_checkpoint(disk);
    if (result.attempts > 0 && !is_large) options.print_summary(disk);
  } catch (const SaveError& error) {
    log::error(
        fmt::format("checkpoint.h5 cannot be written: {}\n  fix: free space or quota there, and run "
                    "again; the journal has all that was done",
                    error.what()));
    result.status = ExitStatus::cannot_save;
  }
}

}  // namespace

ExitStatus run_master(NodeLinks& links, const workflow::Workflow& workflow, const RunOptions& options) {
  // A file size limit or a closed pipe must fail a write, not end the run. The fork server started before
  // this, so tasks do not inherit these settings.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));

  submit::JobChainManager chain(workflow, options.state_folder, options.role, links.allocation(),
                                current_environment());
  submit::JobAssignment assignment = chain.begin();
  if (assignment.refusal) {
    log::info(*assignment.refusal);
    return ExitStatus::ok;
  }
  const std::unique_ptr<store::Disk> disk = store::real_disk(options.state_folder);
  ProgressPrinter printer(workflow, options);
  controller::RunResult result;
  std::optional<controller::RunProgress> progress;
  graph::Backlog backlog;
  try {
    controller::RunSettings settings = settings_for(links, options, std::move(assignment));
    ProgressPrinter::print_nodes(links, settings.time_left);
    MasterLoop master(links, workflow, options, *disk, chain, std::move(settings));
    result = master.run(printer);
    for (std::size_t i = 0; i < links.nodes().size(); ++i) links.send(id_at<NodeId>(i), order::Finish{});
    links.receive({});
    if (master.run_controller().is_open()) {
      progress = master.run_controller().progress();
      backlog = master.run_controller().backlog();
    }
  } catch (const UserError&) {
    chain.end(ExitStatus::bad_input, backlog, false);
    throw;
  }
  printer.print_result(progress, result);
  if (progress && result.status != ExitStatus::cannot_save)
    write_checkpoint_at_end(*disk, *progress, options, result);
  chain.end(result.status, backlog, result.left_to_others);
  return result.status;
}

}  // namespace packrun::runtime
