#pragma once

#include <vector>

#include "packrun/node/node.h"
#include "report_batch.h"

namespace packrun {

/// A Node that hears this process's stop signals and reports in batches.
class NodeDriver {
 public:
  NodeDriver(KeeperSource& keepers, Capacity capacity) : node_(keepers, std::move(capacity)) {}

  void handle(std::vector<Order> orders);
  /// Does the node's work until a batch is due, the doorbell rings, or `longest` has passed.
  std::vector<Report> work(Duration longest);

 private:
  Node node_;
  ReportBatch batch_;
};

}  // namespace packrun
