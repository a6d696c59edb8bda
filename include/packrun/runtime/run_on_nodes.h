#pragma once

#include <optional>
#include <string>
#include <vector>

#include "packrun/base/environment.h"
#include "packrun/runtime/node_links.h"

// `packrun nodes -- CMD`: runs one command on every node, without a RunController or a state folder.
namespace packrun::runtime {

/// A command to run once on each node, in the environment that a task would have.
struct NodeCommand {
  std::vector<std::string> words;
  std::string folder;  ///< The absolute working directory.
  std::string setup;
  Variables env;
};

/// How a NodeCommand ended on one node.
struct NodeCommandResult {
  std::string node;
  std::optional<int> exit_code;  ///< Nothing if the command did not run to its end.
  std::string output;            ///< Standard output and error together.
  std::string problem;           ///< Empty if the command succeeded.
};

/// Gives the command all of each node's CPUs and GPUs, and waits for it. The results are indexed by NodeId.
std::vector<NodeCommandResult> run_on_nodes(NodeLinks& links, const NodeCommand& command);

}  // namespace packrun::runtime
