#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "node/agent/fork_server_client.h"
#include "node/ipc/message_channel.h"
#include "node/memory/tree_meter.h"

namespace packrun::node {

/// The agent's record of one keeper process.
struct KeeperHandle {
  std::size_t index;
  KeeperState& state;
  AgentChannel channel;
  bool socket_full = false;  ///< Messages wait for room in the socket.
  bool closed = false;

  std::optional<StepId> step;  ///< The step of its last AssignStep.
  std::vector<int> cpus;       ///< The CPUs of its last PinCpus.
  std::optional<SlotId> slot;
  /// Called with the reply to a RunSetup, Cleanup or Refresh, or with null if the keeper died.
  std::function<void(const FromKeeper*)> on_reply;

  std::optional<TreeMeter> meter;
  TreeUse use;
  LaunchNumber sampled = 0;  ///< The launch that `use` is of.
  std::string why_killed;    ///< Set if the agent has killed it.

  /// False if it could not be forked.
  bool has_started() const { return state.pid != 0; }
};

/// Why a keeper ended before its work did.
std::string describe_death(const KeeperHandle& keeper);

/// A node's keepers. They are forked as needed, and reused for later slots.
class KeeperPool {
 public:
  /// Called with each message from a keeper, and finally with null when the keeper has exited.
  using Listener = std::function<void(KeeperHandle&, const FromKeeper*)>;

  explicit KeeperPool(ForkServer::Impl& fork_server);
  /// Kills what still runs.
  ~KeeperPool();

  /// How many slots the limit on open files leaves room for, if that is less than `wanted`.
  static std::optional<int> most_slots(int wanted);
  /// Returns an idle or new keeper, if possible one that is already assigned `step`.
  KeeperHandle& acquire(std::optional<StepId> step = {});
  void release(KeeperHandle& keeper);
  /// Ends the idle keepers, which count towards the limit on processes.
  void dismiss_idle();
  /// Treats the keeper as having exited.
  void drop(KeeperHandle& keeper, const Listener& listener);
  /// Sets the CPU affinity of the keeper, and so of all that it starts.
  void pin(KeeperHandle& keeper, const std::vector<int>& cpus);
  /// Indexed like SharedState::keepers. The entry of a keeper that has exited is null.
  const std::vector<std::unique_ptr<KeeperHandle>>& keepers() const { return keepers_; }
  bool empty() const;

  /// Queues a message until the next flush().
  void send(KeeperHandle& keeper, const ToKeeper& message);
  void flush();

  /// Readable when collect() has something to do, or a keeper has had a stop signal.
  int descriptor() const { return events_.get(); }
  void collect(const Listener& listener);

 private:
  void watch(KeeperHandle& keeper, int operation);
  void flush_socket(KeeperHandle& keeper);

  ForkServer::Impl& fork_server_;
  Fd events_;
  std::vector<std::unique_ptr<KeeperHandle>> keepers_;
  std::vector<KeeperHandle*> idle_, unflushed_;
  std::vector<FromKeeper> arrived_;
};

}  // namespace packrun::node
