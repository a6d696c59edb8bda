#pragma once

#include <cstdint>
#include <vector>

#include "controller/run_context.h"

// Leases.
//
// A task must never run twice at once, though nodes and whole runs can fall silent with no way to tell
// whether they are dead. So whoever might be given up first pauses its own tasks. Silence alone kills none.
// With L the length of a lease:
//
//  1. A node stops its tasks with SIGSTOP once L has passed with no Renew. Its lease has then lapsed, and
//  only
//     a Renew that answers a recent heartbeat of its own lets them go on (order::Renew::is_fresh).
//  2. The master renews a node's lease only if it heard from that node within 3/4 L. It gives the node up
//     and requeues its tasks after 2 L of silence (HeartbeatMonitor). By then the lease has lapsed. The node
//     kills them when it hears of that, or when it leaves for want of a master.
//  3. Other runs evict this one, and take its tasks, when it is provably over, or when its journal has stood
//     still for 2 L and no scheduler calls its job alive (multijob::Membership). So the master renews no
//     lease, and starts no task, once no flush of its journal has succeeded for L/2. It has then stalled.
//  4. A stalled run goes on only after it has added an entry to the claim log. That proves that no eviction
//     came first, and tells the others that it lives.
//  5. A run that finds itself evicted kills its tasks at once.
//
// Each duration is measured on the monotonic clock of one host. No two hosts' clocks are compared.
namespace packrun::controller {

/// Whether this run may still act on its claims.
enum class LeaseState : std::uint8_t { held, stalled, evicted, cannot_save };

/// Renews the nodes' leases for as long as this run's own is safe.
class LeaseManager {
 public:
  explicit LeaseManager(RunContext& run) : run_(run) {}

  LeaseState state() const;
  /// True from a stall until the run has shown that it is still a member.
  bool has_stalled() const { return stalled_; }

  /// The run's own lease begins, as it asks to enter the claim log.
  void begin(Instant now) { flushed_at_ = now; }
  /// A flush of the journal that was asked for at `asked_at` has succeeded.
  void on_flushed(Instant asked_at);
  /// The nodes are to clear this run's leftovers, and are told so with the next Renew.
  void add_dead_run(RunId run) { dead_runs_.push_back(run); }
  /// A node's tasks are paused, and should not wait for the next round of renewals.
  void renew_soon(Instant now) { next_renewal_ = std::min(next_renewal_, now + 100ms); }
  /// The run itself has stood still until now, so the state folder is not to blame for that time.
  void on_standstill(Instant now) { awake_since_ = now; }
  void advance(Instant now);

 private:
  bool journal_is_late(Instant now) const { return now - flushed_at_ > run_.settings.lease / 2; }
  void check_own_lease(Instant now);

  RunContext& run_;
  Instant flushed_at_;
  Instant next_renewal_;
  Instant awake_since_;
  std::optional<Instant> logged_stall_;  // Its beginning.
  std::vector<RunId> dead_runs_;
  bool stalled_ = false;
};

}  // namespace packrun::controller
