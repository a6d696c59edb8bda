#pragma once

#include <map>

#include "node/memory/hot_files.h"
#include "node/os/open_files.h"

namespace packrun::node {

/// Follows the large files that an attempt maps, and how much it reads through those mappings.
class MappingMeter {
 public:
  /// Adds a process to `mappings`. `ranges` is what mapped_files() gave for it.
  void add(pid_t pid, const std::vector<FileUse>& ranges, Mappings& mappings);
  void clear() { processes_.clear(); }

 private:
  struct ProcessMappings {
    std::vector<MappedFile> files;
    Bytes read_before;  // Of other files.
  };

  std::map<pid_t, ProcessMappings> processes_;
};

}  // namespace packrun::node
