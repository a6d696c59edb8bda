#include "controller/lease_manager.h"

#include <fmt/core.h>

#include "packrun/base/log.h"
#include "packrun/base/text.h"

namespace packrun::controller {

LeaseState LeaseManager::state() const {
  if (run_.cannot_save) return LeaseState::cannot_save;
  if (run_.phase != RunPhase::entering && run_.membership && run_.membership->was_evicted())
    return LeaseState::evicted;
  return stalled_ ? LeaseState::stalled : LeaseState::held;
}

void LeaseManager::on_flushed(Instant asked_at) {
  stalled_ = stalled_ || journal_is_late(run_.io.now());
  flushed_at_ = asked_at;
}

void LeaseManager::advance(Instant now) {
  if (run_.phase != RunPhase::entering && !run_.cannot_save) check_own_lease(now);
  // A run that can no longer save is still stopping its tasks, and may be taken over meanwhile.
  if (run_.cannot_save && journal_is_late(now)) stalled_ = true;
  if (stalled_) return;
  if (now >= next_renewal_ || !dead_runs_.empty()) {
    next_renewal_ = now + std::min<Duration>(5s, run_.settings.lease / 8);
    for (const NodeId node : run_.heartbeats.renewable(now)) {
      // Before the node's first heartbeat, no renewal may pass for fresh.
      run_.io.send(node, order::Renew{dead_runs_, run_.heartbeats.clock_of(node).value_or(Duration{})});
    }
    dead_runs_.clear();
  }
  run_.wake_at(next_renewal_);
}

void LeaseManager::check_own_lease(Instant now) {
  if (journal_is_late(now)) {
    stalled_ = true;
    const Instant since = std::max(flushed_at_, awake_since_);
    if (!logged_stall_ && now - since > run_.settings.lease / 2) {
      logged_stall_ = since;
      log::warning(fmt::format(
          "Nothing could be saved for {}, since the file system of {} has stalled. Until it "
          "answers no task starts, and running ones are paused within {}",
          to_string(now - since), printable(run_.disk.full_path("")), to_string(run_.settings.lease)));
    }
  } else if (stalled_ && run_.membership->can_propose()) {
    run_.membership->propose({.kind = multijob::Claim::Kind::stay}, [this](bool won) {
      stalled_ = stalled_ && !won;
      if (!won || !logged_stall_ || !run_.membership->is_member()) return;
      log::info(
          fmt::format("The state folder answers again after {}", to_string(run_.io.now() - *logged_stall_)));
      logged_stall_.reset();
    });
  }
  if (!run_.is_working()) return;
  for (const RunId dead : run_.membership->take_evicted()) {
    run_.journal.append(record::RunFoundDead{dead});
    add_dead_run(dead);
  }
}

}  // namespace packrun::controller
