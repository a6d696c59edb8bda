#include "packrun/runtime/master.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <random>

#include "packrun/base/log.h"
#include "packrun/store/state_folder.h"
#include "packrun/view/advice.h"
#include "runtime/backstage.h"
#include "runtime/narrator.h"

namespace packrun::runtime {
namespace {

using namespace std::chrono_literals;

/// A larger run is spared advice, which needs the whole history in memory, and a fold that changes no task.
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

controller::RunSettings settings_for(const World& world, const RunOptions& options,
                                     submit::JobAssignment duties) {
  std::random_device random;
  controller::RunSettings settings{.run = RunId{std::uint64_t{random()} << 32U | random()},
                                   .owner = {own_process_id()},
                                   .version = options.version,
                                   .nodes = world.nodes(),
                                   .selection = options.selection,
                                   .overrides = options.overrides,
                                   .shape = options.role.shape,
                                   .submission = std::move(duties.submission),
                                   .scope = std::move(duties.scope),
                                   .scratch_dir = options.scratch_dir};
  settings.lease = configured_lease(settings.lease);
  if (const auto& job = world.allocation()) {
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

/// A job that is done off the loop again and again, one at a time.
struct Chore {
  Instant due;
  bool busy = false;

  bool begin(Instant now) { return now >= due && !std::exchange(busy, true); }
  void end(Duration rest) { *this = {monotonic_now() + rest, false}; }
};

class MasterLoop {
 public:
  MasterLoop(World& world, const workflow::Workflow& workflow, const RunOptions& options, store::Disk& disk,
             submit::JobChainManager& steward, controller::RunSettings settings)
      : world_(&world),
        disk_(&disk),
        steward_(&steward),
        backstage_(world),
        asks_for_time_(world.allocation() && settings.time_left && !options.time),
        job_end_(monotonic_now() + settings.time_left.value_or(Duration{})),
        time_query_{monotonic_now() + between_time_queries()},
        fold_{monotonic_now() + 15s},
        coordinator_(workflow, disk, backstage_, std::move(settings)) {}
  MasterLoop(const MasterLoop&) = delete;
  MasterLoop& operator=(const MasterLoop&) = delete;
  ~MasterLoop() { backstage_.stop(); }

  controller::RunController& coordinator() { return coordinator_; }

  controller::RunResult run(Narrator& narrator) {
    for (;;) {
      backstage_.deliver();
      const Duration wait = coordinator_.advance();
      if (coordinator_.result()) return *coordinator_.result();
      const Instant now = monotonic_now();
      if (asks_for_time_ && time_query_.begin(now)) query_time();
      if (coordinator_.is_open() && tending_.begin(now)) tend();
      if (coordinator_.is_open() && fold_.begin(now)) fold();
      const Instant next_line = narrator.tell_progress(coordinator_, now);
      for (auto& [node, report] : world_->receive(std::min(wait, next_line - now))) {
        coordinator_.handle(node, std::move(report));
      }
    }
  }

 private:
  /// More often near the end, which is when people ask for more time.
  Duration between_time_queries() const {
    return std::clamp<Duration>((job_end_ - monotonic_now()) / 8, 3s, 2min);
  }

  void query_time() {
    const auto end = std::make_shared<std::optional<Instant>>();
    backstage_.run_on(
        Backstage::Strand::queries,
        [this, end] {
          const Instant asked = monotonic_now();
          if (const auto left = batch::query_time_left(*world_->allocation())) *end = asked + *left;
        },
        [this, end] {
          // Schedulers count in whole seconds.
          if (*end && std::chrono::abs(**end - job_end_) > 3s) {
            job_end_ = **end;
            const Duration left = std::max(job_end_ - monotonic_now(), Duration{});
            log::info(fmt::format("The job's time limit was changed: {} left", to_string(left)));
            coordinator_.set_time_left(left);
          }
          time_query_.end(between_time_queries());
        });
  }

  void tend() {
    const auto must_leave = std::make_shared<bool>();
    backstage_.run_on(
        Backstage::Strand::steward,
        [this, must_leave, backlog = coordinator_.backlog()] { *must_leave = steward_->update(backlog); },
        [this, must_leave] {
          if (*must_leave) coordinator_.drain();
          tending_.end(1s);
        });
  }

  /// Keeps the journals' tails short for `status`, in a small share of the time.
  void fold() {
    const Instant began = monotonic_now();
    backstage_.run_on(
        Backstage::Strand::checkpoint,
        [this] {
          try {
            store::compact_checkpoint(*disk_);
          } catch (const std::exception& error) {
            log::warning(fmt::format("checkpoint.h5 is behind the journal: {}", error.what()));
          }
        },
        [this, began] { fold_.end(std::max<Duration>(60s, 20 * (monotonic_now() - began))); });
  }

  World* world_;
  store::Disk* disk_;
  submit::JobChainManager* steward_;
  Backstage backstage_;
  bool asks_for_time_;
  Instant job_end_;
  Chore time_query_, tending_, fold_;
  controller::RunController coordinator_;
};

/// The journal is closed, so a kill from here on loses nothing.
void write_checkpoint_at_end(store::Disk& disk, const controller::RunProgress& tally,
                             controller::RunResult& conclusion) {
  try {
    const bool is_large = tally.total() > kMostTasksOfSmallRun;
    if (is_large && conclusion.attempts == 0 && store::checkpoint_has_every_task(disk)) return;
    store::compact_checkpoint(disk);
    if (conclusion.attempts == 0 || is_large) return;
    const store::History history = store::load_history(disk);
    for (const std::string& line : view::failure_lines(history, disk.full_path(""))) log::info(line);
    for (const std::string& line : view::advice_lines(history)) log::info(line);
  } catch (const SaveError& error) {
    log::error(
        fmt::format("checkpoint.h5 cannot be written: {}\n  fix: free space or quota there, and run "
                    "again; the journal has all that was done",
                    error.what()));
    conclusion.status = ExitStatus::cannot_save;
  }
}

}  // namespace

ExitStatus run_master(World& world, const workflow::Workflow& workflow, const RunOptions& options) {
  // A file size limit must fail a write, and a reader that left must not end the run. The keepers were
  // forked before this, so tasks get neither.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));

  submit::JobChainManager steward(workflow, options.state_folder, options.role, world.allocation(),
                                  current_environment());
  submit::JobAssignment duties = steward.begin();
  if (duties.refusal) {
    log::info(*duties.refusal);
    return ExitStatus::ok;
  }
  const std::unique_ptr<store::Disk> disk = store::real_disk(options.state_folder);
  Narrator narrator(workflow, options);
  controller::RunResult conclusion;
  std::optional<controller::RunProgress> tally;
  graph::Backlog backlog;
  try {
    controller::RunSettings settings = settings_for(world, options, std::move(duties));
    Narrator::tell_nodes(world, settings.time_left);
    MasterLoop master(world, workflow, options, *disk, steward, std::move(settings));
    conclusion = master.run(narrator);
    for (std::size_t i = 0; i < world.nodes().size(); ++i) world.send(id_at<NodeId>(i), order::Finish{});
    world.receive({});
    if (master.coordinator().is_open()) {
      tally = master.coordinator().progress();
      backlog = master.coordinator().backlog();
    }
  } catch (const UserError&) {
    steward.end(ExitStatus::bad_input, backlog, false);
    throw;
  }
  narrator.tell_end(tally, conclusion);
  if (tally && conclusion.status != ExitStatus::cannot_save)
    write_checkpoint_at_end(*disk, *tally, conclusion);
  steward.end(conclusion.status, backlog, conclusion.left_to_others);
  return conclusion.status;
}

}  // namespace packrun::runtime
