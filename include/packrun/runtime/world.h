#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "packrun/base/error.h"
#include "packrun/base/job_settings.h"
#include "packrun/batch/allocation.h"
#include "packrun/node/capacity.h"
#include "packrun/protocol/messages.h"

namespace packrun::runtime {

/// The master's end of a job: every node, its own included, behind one interface. Each node already
/// runs a Node. Nothing here blocks on a dead peer, and nothing spins.
class World {
 public:
  virtual ~World() = default;

  virtual const std::optional<batch::Allocation>& allocation() const = 0;
  /// By NodeId.
  virtual const std::vector<protocol::NodeInfo>& nodes() const = 0;

  /// Queues an order. Those for one node leave together, at the next receive().
  virtual void send(NodeId node, protocol::Order order) = 0;
  /// Sends what is queued, and waits until there are reports, wake() is called, or `longest` has
  /// passed. Each stop signal that reaches this process shows as a Signalled from node 0.
  virtual std::vector<std::pair<NodeId, protocol::Report>> receive(Duration longest) = 0;
  /// Any thread may call.
  virtual void wake() = 0;
  /// The node is given up for dead: nothing more is sent to it, and shutdown does not wait for it.
  virtual void abandon(NodeId node) = 0;
};

struct WorldOptions {
  std::vector<std::string> arguments;  ///< The program's own, to start it on the other nodes.
  node::StatedCapacity stated;
  /// Called only where packrun is about to start itself across a job. It may throw UserError, so that
  /// bad input costs no launch. Returns `[job]`, for `launcher` and `interface`.
  std::function<JobSettings()> before_launch;
  /// Called in the process that started the others, if they died with `master` unfinished. May be empty.
  std::function<void()> after_killed;
  /// A run may already hold all of the job, and this world is not to wait for its end.
  bool beside_a_run = false;
};

/// Brings up a world and calls `master` in it, on rank 0. In a job of several nodes with no launcher it
/// starts itself on all of them; under a launcher it joins that world; otherwise it runs alone, without
/// MPI. Call it before any thread is started. Returns what this process should exit with. If `master`
/// throws, the other ranks are let go and the error reaches the user once, with its exit status.
ExitStatus with_world(const WorldOptions& options, const std::function<ExitStatus(World&)>& master);

/// For `main`: the words that the user typed, also where packrun was started by packrun. Does not return
/// if an MPI launcher called this program as its remote shell.
std::vector<std::string> words_as_typed(std::vector<std::string> words);

}  // namespace packrun::runtime
