// From a run's start until its first task may start.
#include <fmt/core.h>

#include <algorithm>

#include "controller/run_loop.h"
#include "controller/run_result.h"
#include "packrun/base/files.h"
#include "packrun/base/log.h"
#include "packrun/base/text.h"
#include "packrun/store/damage.h"
#include "packrun/store/state_folder.h"

namespace packrun::controller {

void RunController::Impl::load() {
  errands_.run(
      IoQueue::files,
      [this] {
        return std::pair(std::make_unique<store::History>(store::load_history(*disk_)),
                         resume::workflow_digest(*workflow_));
      },
      [this](std::pair<std::unique_ptr<store::History>, Hash>&& loaded) {
        history_ = std::move(loaded.first);
        store::log_damage(history_->damage);
        membership_.emplace(*disk_, errands_, journal_,
                            multijob::Member{settings_.run, settings_.owner, settings_.lease, loaded.second},
                            *history_,
                            [this](const store::RunOwner& owner) { return surroundings_->is_gone(owner); });
      });
}

void RunController::Impl::on_ready(NodeId node, const report::Ready& ready) {
  setup_errors_[index_of(node)] = ready.error;
  if (ready.error.empty() && !environment_ && !open_begun_) environment_ = ready.environment;
}

void RunController::Impl::enter(Instant /*now*/) {
  if (!environment_) {
    std::optional<std::size_t> failed;
    for (std::size_t i = setup_errors_.size(); i-- > 0;) {
      if (setup_errors_[i]) {
        failed = i;
      } else if (watch_.standing(id_at<NodeId>(i)) != HeartbeatMonitor::NodeLiveness::lost) {
        return;
      }
    }
    if (!failed) return begin_leaving({ExitStatus::stopped_early, "no node answered"}, surroundings_->now());
    throw UserError(
        {{.file = workflow_->file,
          .problem = fmt::format("no node can run tasks. On {}, {}", printable(settings_.nodes[*failed].name),
                                 *setup_errors_[*failed])}});
  }
  if (!membership_ || !membership_->can_propose() || !membership_->is_caught_up() || resigning_) return;

  joins_ = membership_->claims().size() > 0;
  const std::optional<multijob::Member> other = membership_->seen_alive(started_at_);
  if (joins_ && !other) return;
  if (Diagnostics unset = workflow::find_unset_names(*workflow_, *environment_, Severity::error);
      has_errors(unset)) {
    throw UserError(std::move(unset));
  }
  if (joins_) refuse_to_join(*other);
  flushed_at_ = surroundings_->now();
  membership_->propose({.kind = joins_ ? multijob::Claim::Kind::join : multijob::Claim::Kind::create},
                       [this, other](bool won) {
                         if (!won) return;
                         if (joins_)
                           log::info(fmt::format("Joining the run of {}", multijob::describe(other->owner)));
                         begin_journal();
                         if (phase_ == Phase::entering) phase_ = Phase::opening;
                       });
}

void RunController::Impl::refuse_to_join(const multijob::Member& other) const {
  const std::string who = fmt::format("the run of {} is working in {}", multijob::describe(other.owner),
                                      printable(disk_->full_path("")));
  if (other.digest != membership_->self().digest) {
    throw UserError(who + ", with another workflow, other --set values or other items",
                    "wait until it ends, stop it, or give this run its own folder with --state");
  }
  // Jobs of one submission may start together, and then the first applies it for all.
  if (!settings_.selection.rerun.empty() && settings_.submission.empty()) {
    throw UserError(who + ", so --rerun cannot take its results away", "wait until it ends, or stop it");
  }
}

bool RunController::Impl::continues(const store::RunHistory& run) const {
  const store::RunOwner& then = run.started.owner;
  const store::RunOwner& now = settings_.owner;
  const bool requeued = !now.job.empty() && then.job == now.job && then.restarts < now.restarts;
  return requeued || (!settings_.submission.empty() && run.started.submission == settings_.submission);
}

bool RunController::Impl::continues_a_submission() const {
  return std::any_of(history_->runs.begin(), history_->runs.end(),
                     [&](const store::RunHistory& run) { return run.planned && continues(run); });
}

void RunController::Impl::begin_journal() {
  record::RunStarted started{.run = settings_.run,
                             .owner = settings_.owner,
                             .generation = membership_->generation(),
                             .at = surroundings_->wall(),
                             .version = settings_.version,
                             .workflow_name = workflow_->name,
                             .workflow_file = resolve_path(
                                 workflow_->folder, workflow_->file.substr(workflow_->file.rfind('/') + 1)),
                             .shape = settings_.shape,
                             .submission = settings_.submission,
                             .lease = settings_.lease,
                             .time_limit = settings_.time_limit,
                             .setup = workflow_->setup,
                             .env = workflow_->env,
                             .steps = resume::step_records(graph::TaskCatalog(*workflow_)),
                             .overrides = settings_.overrides};
  for (const workflow::ItemSet& set : workflow_->sets) {
    if (set.per) started.per.emplace_back(set.name, workflow_->set(*set.per).name);
  }
  journal_.append(std::move(started));
  for (const protocol::NodeInfo& node : settings_.nodes) journal_.append(record::NodeJoined{node});
}

void RunController::Impl::open() {
  open_begun_ = true;
  // Until it is back, the errand alone touches `history_` and `environment_`.
  errands_.run(
      IoQueue::files,
      [this, generation = membership_->generation()] {
        store::replay_journals(*disk_, *history_);
        store::log_damage(history_->damage);
        resume::ResumeOptions stance{.selection = settings_.selection, .joins = joins_};
        for (const store::RunHistory& run : history_->runs) stance.continues.push_back(continues(run));
        if (joins_ || continues_a_submission()) stance.selection.rerun = stance.selection.keep = {};
        const store::RunHistory* before = history_->latest_run();
        if (before != nullptr && before->started.setup != workflow_->setup) {
          log::info("`setup` has changed since the last run. Done tasks stay done; --rerun makes them again");
        }
        return std::make_unique<ActionExecutor>(*workflow_, *disk_, journal_, errands_, settings_,
                                                std::move(history_), *environment_, std::move(stance),
                                                generation);
      },
      [this](std::unique_ptr<ActionExecutor>&& made) {
        work_ = std::move(made);
        if (phase_ == Phase::opening) on_open();
      });
}

void RunController::Impl::on_open() {
  const Instant now = surroundings_->now();
  const std::vector<RunId> evicted = membership_->take_dead();
  for (const store::RunHistory& run : work_->history().runs) {
    const RunId id = run.started.run;
    if (run.ended || membership_->claims().has(id) || membership_->left_properly(id)) continue;
    if (!run.found_dead) journal_.append(record::RunFoundDead{id});
    dead_runs_.push_back(id);
  }
  for (const RunId id : evicted) {
    if (work_->history().find_run(id) == nullptr) journal_.append(record::RunFoundDead{id});
  }
  journal_.append(record::Planned{});
  next_flush_ = next_pulse_ = now;
  teamwork_.emplace(*membership_, *work_, *workflow_);
  work_->forget();
  phase_ = Phase::working;

  if (job_end_)
    scheduler().set_time_left(now, *job_end_ - now, settings_.time_limit.value_or(*job_end_ - now));
  if (draining_) scheduler().drain();
  for (std::size_t i = 0; i < setup_errors_.size(); ++i) {
    const auto node = id_at<NodeId>(i);
    if (setup_errors_[i]) scheduler().handle(node, report::Ready{*setup_errors_[i]}, now);
    if (watch_.standing(node) == HeartbeatMonitor::NodeLiveness::silent) scheduler().set_silent(node, true);
    if (watch_.standing(node) == HeartbeatMonitor::NodeLiveness::lost)
      scheduler().lose(node, protocol::Ending::lost, {}, now);
  }

  const RunProgress start = count_tasks(work_->graph());
  std::string text = count_of(start.total(), "task");
  if (start.done > 0) text += fmt::format(", {} already done", start.done);
  if (start.failed > 0) text += fmt::format(", {} failed earlier and left alone", start.failed);
  log::info(fmt::format("{}: {}", printable(workflow_->name), text));
}

}  // namespace packrun::controller
