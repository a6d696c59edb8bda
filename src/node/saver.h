#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "packrun/protocol/messages.h"

namespace packrun::node {

/// Syncs the small outputs of short tasks while their keepers go on: a sync can take several times as long as
/// such a task. Attempts are numbered by the order of their ends, from 1, as in report::Confirmed.
class Saver {
 public:
  Saver();
  Saver(const Saver&) = delete;
  Saver& operator=(const Saver&) = delete;
  /// Does not wait for a file system that hangs.
  ~Saver();

  void add(std::uint64_t end, std::vector<std::string> outputs);
  std::size_t backlog() const;
  /// As many of the first `count` ends as wait for no sync. Each failure is told once.
  report::Confirmed confirm(std::uint64_t count);

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
  bool started_ = false;
};

}  // namespace packrun::node
