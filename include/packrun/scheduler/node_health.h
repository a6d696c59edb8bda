#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "packrun/base/ids.h"

namespace packrun::scheduler {

/// Tells a broken node from broken tasks. After a few failures in a row a node is closed, and one of
/// those tasks is tried elsewhere. Until a node is cleared, the failures on it are in doubt.
class NodeHealth {
 public:
  /// What to do about a node.
  struct Decision {
    NodeId node{};
    bool faulty = false;
    std::vector<TaskId> doubted;  ///< To run again if it is guilty, else failed for good.
  };

  explicit NodeHealth(std::size_t nodes) : nodes_(nodes) {}

  /// `last_try` says that the task has no retry left, so that it is now in doubt.
  std::optional<Decision> failed(NodeId node, TaskId task, bool last_try);
  std::vector<Decision> succeeded(NodeId node, TaskId task);

  /// Whether the node's failures call for a trial.
  bool is_due(NodeId node) const;
  /// Whether a trial could be held on this node.
  bool is_trusted(NodeId node) const;
  /// `task` is the one that failed last. It leaves doubt, to run elsewhere.
  void open_trial(NodeId node, TaskId task);
  bool on_trial(NodeId node) const { return nodes_[index_of(node)].trial.has_value(); }
  /// Gives every node the benefit of the doubt.
  std::vector<Decision> dismiss();

 private:
  struct Record {
    std::int64_t successes = 0;
    std::int64_t failures = 0;
    std::int64_t streak = 0;
    std::int64_t patience = 3;  // Doubles with each acquittal, so that bad tasks cost few trials.
    std::vector<TaskId> doubted;
    std::optional<TaskId> trial;
  };

  std::optional<NodeId> tried_for(TaskId task) const;
  /// Whether its failures in a row are too many for tasks that merely fail now and then.
  bool is_beyond_chance(NodeId node) const;
  Decision rule(NodeId node, bool guilty);

  std::vector<Record> nodes_;
  std::vector<NodeId> trials_;
  std::int64_t successes_ = 0;
  std::int64_t sound_failures_ = 0;  // On nodes that have had a success.
};

}  // namespace packrun::scheduler
