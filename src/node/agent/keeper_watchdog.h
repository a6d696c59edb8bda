#pragma once

#include <map>
#include <vector>

#include "node/agent/keeper_pool.h"
#include "packrun/protocol/messages.h"

namespace packrun::node {

/// Does from the agent what a keeper cannot, because it is stopped or a file system has blocked it: pauses
/// its tasks while the lease has lapsed, continues a stopped keeper, and in the end kills one that hangs.
class KeeperWatchdog {
 public:
  KeeperWatchdog(KeeperPool& pool, SharedState& shared, std::vector<protocol::Report>& reports,
                 KeeperPool::Listener on_death)
      : pool_(pool), shared_(shared), reports_(reports), on_death_(std::move(on_death)) {}

  /// Stops or continues the processes of all slots, as the lease asks.
  void follow_lease(Instant now);
  /// Does nothing until a few seconds have passed on the RunningClock.
  void check_keepers(Duration lease);

 private:
  /// A keeper that has not run since it was last looked at.
  struct Unmoved {
    std::int64_t switches = 0;  // Its count of context switches.
    Instant since;
    bool is_told = false;
  };

  void deal_with(KeeperHandle& keeper, char state, Unmoved& unmoved, Duration lease);

  KeeperPool& pool_;
  SharedState& shared_;
  std::vector<protocol::Report>& reports_;
  KeeperPool::Listener on_death_;
  std::map<pid_t, Unmoved> unmoved_;
  Instant next_check_;
  bool paused_ = false;
};

}  // namespace packrun::node
