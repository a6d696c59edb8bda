#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "packrun/protocol/messages.h"

namespace packrun::node {

/// Syncs the small outputs of short tasks on a background thread, while their keepers go on: an fsync can
/// take several times as long as such a task. Attempts are numbered by the order of their ends, from 1, as in
/// report::Confirmed.
class OutputSyncer {
 public:
  OutputSyncer();
  OutputSyncer(const OutputSyncer&) = delete;
  OutputSyncer& operator=(const OutputSyncer&) = delete;
  /// The thread is detached, so that a hung file system cannot block the destructor.
  ~OutputSyncer();

  void add(std::uint64_t end, std::vector<std::string> outputs);
  std::size_t backlog() const;
  /// Confirms the first `count` ends, up to one that waits for a sync. A failed sync is reported once.
  report::Confirmed confirm(std::uint64_t count);

 private:
  struct SyncQueue;
  std::shared_ptr<SyncQueue> queue_;
};

}  // namespace packrun::node
