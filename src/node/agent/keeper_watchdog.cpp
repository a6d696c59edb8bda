#include "node/agent/keeper_watchdog.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "node/os/procfs.h"

namespace packrun::node {

void KeeperWatchdog::follow_lease(Instant now) {
  const bool must_pause = shared_.lease_lapsed(now);
  if (!std::exchange(paused_, must_pause) && !must_pause) return;
  for (const auto& keeper : pool_.keepers()) {
    if (keeper && keeper->slot && keeper->has_started())
      signal_each(descendants_of(keeper->state.pid), must_pause ? SIGSTOP : SIGCONT);
  }
}

void KeeperWatchdog::check_keepers(Duration lease) {
  const Instant now = shared_.clock.now();
  if (now < next_check_) return;
  next_check_ = now + 2s;
  std::map<pid_t, Unmoved> before = std::exchange(unmoved_, {});
  for (std::size_t index = 0; index < pool_.keepers().size(); ++index) {
    KeeperHandle* const keeper = pool_.keepers()[index].get();
    if (keeper == nullptr || !keeper->has_started()) continue;
    const pid_t pid = keeper->state.pid;
    ProcFile file(pid, "status");
    const std::string_view status = file.read().value_or("");
    const std::string_view state = field(status, "State:");
    // One that sleeps is waiting for its tasks.
    if (state != "T" && state != "t" && state != "D") continue;
    const std::int64_t switches = number_field(status, "voluntary_ctxt_switches:").value_or(0);
    const auto known = before.find(pid);
    const bool is_unmoved = known != before.end() && known->second.switches == switches;
    Unmoved& unmoved = unmoved_[pid] = is_unmoved ? known->second : Unmoved{switches, now};
    if (is_unmoved) deal_with(*keeper, state.front(), unmoved, lease);
  }
}

void KeeperWatchdog::deal_with(KeeperHandle& keeper, char state, Unmoved& unmoved, Duration lease) {
  // Longer than a file system may stall with no loss, at the usual lease.
  constexpr int kLongestBlock = 15;
  const pid_t pid = keeper.state.pid;
  const Duration length = shared_.clock.now() - unmoved.since;
  if (!keeper.why_killed.empty()) return pool_.drop(keeper, on_death_);
  if (state == 'T') {
    kill(pid, SIGCONT);
    return (void)reports_.emplace_back(
        report::Notice{fmt::format("something stopped the keeper process {}, so it is continued", pid)});
  }
  const std::string cause = fmt::format(
      "has been {} for {}", state == 'D' ? "blocked by a file system or device" : "held by a debugger",
      to_string(length));
  if (length > kLongestBlock * lease) {
    keeper.why_killed = "its keeper process " + cause;
    signal_each(descendants_of(pid), SIGKILL);
    kill(pid, SIGKILL);
  } else if (length > lease && !std::exchange(unmoved.is_told, true)) {
    reports_.emplace_back(report::Notice{fmt::format("the keeper process {} {}, and is given up after {}",
                                                     pid, cause, to_string(kLongestBlock * lease))});
  }
}

}  // namespace packrun::node
