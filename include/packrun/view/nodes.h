#pragma once

#include <optional>
#include <string>
#include <vector>

#include "packrun/base/terminal.h"
#include "packrun/protocol/messages.h"
#include "packrun/view/snapshot.h"

// What `packrun nodes` prints.
namespace packrun::view {

struct JobNode {
  std::string job;  ///< Empty outside a job.
  protocol::NodeInfo info;
  std::optional<record::NodeLoad> load;  ///< The latest, where a run is at work on it.
};

/// The nodes that live runs still have.
std::vector<JobNode> live_nodes(const Snapshot& snapshot);

StyledLines node_lines(const std::vector<JobNode>& nodes);
std::string nodes_json(const std::vector<JobNode>& nodes);

/// How a command went on one node.
struct NodeAnswer {
  std::string node;
  std::optional<int> exit_code;  ///< Nothing if it did not run to its end.
  std::string output;            ///< Standard output and error together.
  std::string problem;           ///< Empty if it succeeded.
};

/// The output with the node's name before each line.
std::string labelled_output(const NodeAnswer& answer);
std::string answers_json(const std::vector<NodeAnswer>& answers);

}  // namespace packrun::view
