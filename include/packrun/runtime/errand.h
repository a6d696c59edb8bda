#pragma once

#include <string>
#include <vector>

#include "packrun/runtime/world.h"
#include "packrun/view/nodes.h"

namespace packrun::runtime {

/// A command to run once on each node, in the surroundings that a task would have.
struct NodeCommand {
  std::vector<std::string> words;
  std::string folder;  ///< Absolute. It runs here.
  std::string setup;
  Variables env;
};

/// Gives the command each node's whole share, and waits for all. The answers are by NodeId.
std::vector<view::NodeAnswer> run_on_each_node(World& world, const NodeCommand& errand);

}  // namespace packrun::runtime
