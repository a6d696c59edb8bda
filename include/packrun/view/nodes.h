#pragma once

#include <optional>
#include <string>
#include <vector>

#include "packrun/base/terminal.h"
#include "packrun/protocol/messages.h"
#include "packrun/view/snapshot.h"

// The table of nodes that `packrun nodes` prints.
namespace packrun::view {

struct JobNode {
  std::string job;  ///< Empty outside a job.
  protocol::NodeInfo info;
  std::optional<record::NodeLoad> load;  ///< The latest load, if a run is using the node.
};

/// The nodes that live runs still have.
std::vector<JobNode> live_nodes(const Snapshot& snapshot);

StyledLines node_lines(const std::vector<JobNode>& nodes);
std::string nodes_json(const std::vector<JobNode>& nodes);

}  // namespace packrun::view
