#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "packrun/protocol/messages.h"

namespace packrun::scheduler {

/// What an attempt asks of a node.
struct ResourceRequest {
  int cpus = 1;
  Bytes memory;
  bool share = false;  ///< At least its CPUs' share of the node's memory.
  int gpus = 0;
  Bytes gpu_memory;  ///< On each device; zero to have them to itself.

  bool operator==(const ResourceRequest&) const = default;
  /// Whether it fits wherever `other` does.
  bool within(const ResourceRequest& other) const;
};

/// What is free on each node, and where something fits, in time that grows with the logarithm of their
/// number.
class ResourcePool {
 public:
  /// Advances whenever any room grows.
  using Epoch = std::uint64_t;

  /// Nodes start closed.
  explicit ResourcePool(std::vector<protocol::NodeInfo> nodes);

  std::size_t size() const { return rooms_.size(); }
  const protocol::NodeInfo& info(NodeId node) const { return room(node).info; }
  Resources reserved(NodeId node) const;
  /// Of the nodes that are not struck off.
  const Resources& total() const { return total_; }
  /// The most that any open node with a free CPU has free, of each resource.
  Resources most_free() const;
  Epoch epoch() const { return epoch_; }

  /// An open node with room, the one with most free CPUs where that is cheap to find. Only nodes whose
  /// room grew after `since` are looked at. The hold on `held` is the asker's own. `ends` is when it is
  /// expected to give the room back.
  std::optional<NodeId> find(const ResourceRequest& ask, Epoch since, std::optional<NodeId> held,
                             Instant ends) const;
  protocol::Reservation reserve(NodeId node, const ResourceRequest& ask);
  void release(NodeId node, const protocol::Reservation& reservation);
  /// The memory that `ask` comes to on this node.
  Bytes memory_for(NodeId node, const ResourceRequest& ask) const;
  /// Whether a slot that asked for this may stay for more tasks.
  bool may_stay(NodeId node, const ResourceRequest& ask) const;
  /// Whether `ask` would fit once `freed` is released.
  bool would_fit(NodeId node, const ResourceRequest& ask, const Resources& freed) const;

  void set_open(NodeId node, bool open);
  /// It will never open again.
  void exclude(NodeId node);
  /// Memory in use beyond the reservations.
  void set_excess(NodeId node, Bytes excess);

  /// The few open nodes without a hold that lack the least for `ask`.
  std::vector<NodeId> nearest_to_having(const ResourceRequest& ask) const;
  /// Keeps others out of the room that `ask` needs, unless they will be gone when it is `due` to be there.
  void hold(NodeId node, const ResourceRequest& ask, Instant due);
  /// Whether the node's hold is for this, and not overdue.
  bool is_held_for(NodeId node, const ResourceRequest& ask, Instant now) const;
  void unhold(NodeId node);
  /// Tasks without GPUs must leave what this many such tasks need on a node with devices free for them.
  void keep_for_gpus(const std::optional<ResourceRequest>& ask, std::int64_t count);

  enum class Among { all, usable };
  /// The most memory of any node that has the CPUs and GPUs for `ask`.
  std::optional<Bytes> largest_memory(const ResourceRequest& ask, Among among) const;
  bool could_fit(NodeId node, const ResourceRequest& ask) const;
  /// The largest of each resource over all nodes.
  Resources largest() const;
  Bytes largest_device() const;
  /// The largest fraction of the job's CPUs, memory or GPUs that `ask` takes.
  double share_of(const ResourceRequest& ask) const;

 private:
  struct DeviceUse {
    int users = 0;
    Bytes free;  // Zero while one task has it to itself.
  };
  struct Room {
    protocol::NodeInfo info;
    int cpus = 0;
    Bytes memory;  // Not reserved.
    Bytes excess;
    std::vector<DeviceUse> devices;
    std::optional<ResourceRequest> hold;
    Instant hold_due;
    bool open = false;
    bool struck_off = false;
  };
  /// The best of a subtree, resource by resource.
  struct Best {
    int cpus = 0;
    int shares = 0;  // CPUs that have their share of memory free.
    int gpus = 0;
    Bytes memory;
    Epoch grew = 0;
  };

  Room& room(NodeId node) { return rooms_[index_of(node)]; }
  const Room& room(NodeId node) const { return rooms_[index_of(node)]; }
  static int devices_for(const Room& room, const ResourceRequest& ask);
  Resources kept(NodeId node, const ResourceRequest& ask, Instant ends) const;
  bool fits(NodeId node, const ResourceRequest& ask, const Resources& others) const;
  std::optional<NodeId> search(std::size_t at, const ResourceRequest& ask, Epoch since, Instant ends) const;
  void update(NodeId node, bool grew);
  void list_kinds();

  std::vector<Room> rooms_;
  std::size_t leaves_ = 1;
  std::vector<Best> tree_;
  Epoch epoch_ = 1;
  Epoch all_grew_ = 0;
  std::optional<ResourceRequest> gpu_ask_;
  std::int64_t gpu_count_ = 0;
  Resources total_;
  std::vector<NodeId> kinds_, usable_kinds_;  // One node of each size.
};

}  // namespace packrun::scheduler
