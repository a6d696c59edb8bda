#pragma once

#include <map>

#include "node/memory/hot_files.h"
#include "node/os/open_files.h"

namespace packrun::node {

/// Follows the large files that an attempt maps, and how much it reads through those mappings, in one process
/// or in one after another.
class MappingMeter {
 public:
  /// Adds a process to the next measurement. `ranges` is what mapped_files() gave for it.
  void add(pid_t pid, const std::vector<FileUse>& ranges);
  Mappings take();

 private:
  std::map<std::string, Bytes> sizes_;  // Of this measurement.
  Bytes read_;                          // Likewise.
  std::vector<MappedFile> files_;       // The latest that were mapped.
  Bytes read_before_;                   // Of other files.
};

}  // namespace packrun::node
