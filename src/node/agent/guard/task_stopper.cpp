#include "node/agent/guard/task_stopper.h"

#include <csignal>

namespace packrun::node {

void TaskStopper::stop(AgentSlot& slot, GuardKill reason, Bytes free) {
  slot.guard_kill = std::move(reason);
  slot.killed = slot.sampled;
  slot.files.at_kill = slot.in_files();
  if (!files_.may_have_files(slot)) return kill(slot);

  const Bytes margin = protocol::reaction_margin(limit_);
  slot.release = {shared_.clock.now() + kCleanUpTime + 3s, std::min(free, margin) / 2};
  slot.dying = slot.keeper->meter->pids();
  signal_each(slot.dying, SIGSTOP);
  slot.keeper->state.may_clean_up = free >= margin / 4;
  tell_keeper(slot);
}

void TaskStopper::tell_keeper(AgentSlot& slot) {
  slot.keeper->state.killed_by_guard = slot.sampled;
  slot.revoked = true;
  pool_.send(*slot.keeper, order::Revoke{});
  pool_.flush();
}

void TaskStopper::kill(AgentSlot& slot) {
  // The keeper must learn of the kill before it sees the processes die, and then kills any that were
  // missed. The guard sends the signal itself, since a file system may have blocked the keeper.
  slot.dying = slot.keeper->meter->pids();
  slot.keeper->state.may_clean_up = false;
  tell_keeper(slot);
  signal_each(slot.dying, SIGKILL);
}

void TaskStopper::follow(Bytes free, bool is_full) {
  bool awaits_files = false;
  for (auto& [id, slot] : slots_) {
    if (!slot.release || !slot.is_metered()) continue;
    const bool is_late = shared_.clock.now() >= slot.release->until;
    // A task that may not clean up stays stopped until its keeper has seen its files.
    const bool grows =
        free < slot.release->least_free && slot.release->least_free > protocol::reaction_margin(limit_) / 8;
    if (!slot.dying.empty() && (is_late || grows)) signal_each(slot.keeper->meter->pids(), SIGKILL);
    if (is_late || (slot.dying.empty() && !files_.may_have_files(slot))) slot.release.reset();
    awaits_files = awaits_files || slot.release;
  }

  if (awaits_files && is_full) {
    for (const auto& [id, slot] : slots_) {
      if (slot.is_dying() || !slot.is_metered()) continue;
      for (const pid_t pid : slot.keeper->meter->pids()) {
        if (paused_.insert(pid).second) ::kill(pid, SIGSTOP);
      }
    }
  } else if (!paused_.empty()) {
    // During a lapse of the lease they stay stopped, and the KeeperWatchdog continues them.
    if (!shared_.lease_lapsed(monotonic_now())) signal_each({paused_.begin(), paused_.end()}, SIGCONT);
    paused_.clear();
  }
}

}  // namespace packrun::node
