#pragma once

#include <vector>

#include "packrun/node/node_agent.h"
#include "runtime/report_batch.h"

namespace packrun::runtime {

/// A Node that hears this process's stop signals and reports in batches.
class NodeDriver {
 public:
  NodeDriver(node::ForkServer& keepers, node::Capacity capacity) : node_(keepers, std::move(capacity)) {}

  void handle(std::vector<protocol::Order> orders);
  /// Does the node's work until a batch is due, the doorbell rings, or `longest` has passed.
  std::vector<protocol::Report> work(Duration longest);

 private:
  node::NodeAgent node_;
  ReportBatch batch_;
};

}  // namespace packrun::runtime
