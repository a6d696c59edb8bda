#pragma once

#include <memory>
#include <vector>

#include "packrun/node/capacity.h"
#include "packrun/protocol/messages.h"

namespace packrun::node {

/// Owns the fork server, a small process from which keepers are forked. Create it before MPI_Init, before any
/// thread and before the workflow is loaded, so that keepers inherit none of them.
class ForkServer {
 public:
  ForkServer();
  ~ForkServer();

  struct Impl;

 private:
  friend class NodeAgent;
  std::unique_ptr<Impl> impl_;
};

/// Carries out the master's orders on this node, under the memory guard. One thread of the rank drives it. It
/// leaves all use of the shared file system to keepers, so that a slow one cannot delay the guard.
class NodeAgent {
 public:
  NodeAgent(ForkServer& fork_server, Capacity capacity);
  /// Kills whatever still runs.
  ~NodeAgent();

  void handle(protocol::Order order);
  /// Tells the agent that the rank has received a stop signal.
  void signalled(int signal);

  /// Does the node's work until there is something to report, `wake_fd` is readable, or `longest` has
  /// passed. Pass -1 for no descriptor.
  std::vector<protocol::Report> poll(Duration longest, int wake_fd);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace packrun::node
