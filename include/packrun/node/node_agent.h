#pragma once

#include <memory>
#include <vector>

#include "packrun/node/capacity.h"
#include "packrun/protocol/messages.h"

namespace packrun::node {

/// A small process from which keepers are forked. Make it first of all: before MPI_Init, before any
/// thread, and before the workflow is loaded. It ends with its owner.
class ForkServer {
 public:
  ForkServer();
  ~ForkServer();

  struct Impl;

 private:
  friend class NodeAgent;
  std::unique_ptr<Impl> impl_;
};

/// Runs a master's orders on this machine, under the memory guard. One thread drives it. It never waits
/// on the shared file system, so that the guard keeps its pace.
class NodeAgent {
 public:
  NodeAgent(ForkServer& keepers, Capacity capacity);
  /// Kills whatever still runs.
  ~NodeAgent();

  void handle(protocol::Order order);
  /// The rank got a stop signal.
  void signalled(int signal);

  /// Does the node's work until there is something to report, `wake_fd` is readable, or `longest` has
  /// passed. Pass -1 for no descriptor.
  std::vector<protocol::Report> poll(Duration longest, int wake_fd);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace packrun::node
