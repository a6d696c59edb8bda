#pragma once

#include "node/ipc/shared_state.h"
#include "packrun/base/owned.h"

namespace packrun::node {

/// The main function of the fork server, which forks a keeper for each ForkRequest that arrives on
/// `requests`, until that closes and all keepers have ended. A stop signal is written to `wakeup_fd`.
void run_fork_server(Fd requests, SharedState& shared, int wakeup_fd);

/// For the fork server and its keepers: writes to that `wakeup_fd`.
void wake_agent();
/// False under `nohup`.
bool hears_hangups();

/// The main function of a keeper, which runs the attempts of one slot at a time for the agent at the other
/// end of `socket`. It is a subreaper, and kills all its descendants before it returns.
void run_keeper(Fd socket, SharedState& shared, KeeperState& state);

}  // namespace packrun::node
