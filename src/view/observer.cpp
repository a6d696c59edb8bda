#include "packrun/view/observer.h"

#include <utility>

#include "packrun/batch/allocation.h"
#include "packrun/state/store.h"

namespace packrun::view {
namespace {

constexpr Duration kBetweenQueries = std::chrono::seconds(30);

}  // namespace

Observer::Observer(std::string state_folder, std::string arguments, bool list_queue)
    : state_folder_(std::move(state_folder)),
      arguments_(std::move(arguments)),
      list_queue_(list_queue),
      disk_(real_disk(state_folder_)) {}

Snapshot Observer::look() {
  if (history_) {
    update_history(*disk_, *history_);
  } else {
    history_ = load_history(*disk_);
  }
  if (!asked_ || monotonic_now() - *asked_ >= kBetweenQueries) {
    asked_ = monotonic_now();
    std::erase_if(job_over_, [](const auto& answer) { return !answer.second; });
  }
  Snapshot snapshot{.history = *history_,
                    .state_folder = state_folder_,
                    .arguments = arguments_,
                    .now = wall_now(),
                    .queue = queue_};
  std::vector<bool> live;
  bool newly_gone = false;
  for (const auto& run : history_->runs) {
    live.push_back(is_live(run, snapshot.now));
    newly_gone = newly_gone || (!live.back() && !run.ended && !run.found_dead);
  }
  // A run that is gone may have ended properly since its journal was read.
  if (newly_gone) update_history(*disk_, *history_);
  live.resize(history_->runs.size(), true);
  for (std::size_t run = 0; run < live.size(); ++run) live[run] = live[run] && !history_->runs[run].ended;
  snapshot.live = std::move(live);
  return snapshot;
}

bool Observer::is_live(const RunHistory& run, WallTime now) {
  if (run.ended || run.found_dead) return false;
  const Owner& owner = run.started.owner;
  if (const auto alive = is_alive(owner.process)) return *alive;
  if (now - last_seen(run) > 2 * run.started.lease) return false;
  if (owner.job.empty()) return true;
  const auto [answer, is_new] = job_over_.try_emplace(run.started.run, false);
  if (is_new) answer->second = job_is_over(owner.scheduler, owner.job, owner.restarts);
  return !answer->second;
}

}  // namespace packrun::view
