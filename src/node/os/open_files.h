// The files that a process has open or mapped. Only their names are read, since a file system may block.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "packrun/base/units.h"

namespace packrun::node {

struct FileUse {
  std::string path;
  std::string link;  ///< In /proc. Empty for a mapping.
  bool is_deleted = false;
  bool writes = false;
  Bytes mapped;

  struct Descriptor {
    int flags = 0;
    std::int64_t position = 0;
  };
  /// Only for an open file.
  Descriptor descriptor() const;
};

std::vector<FileUse> open_files(pid_t pid);
/// One entry for each mapped range.
std::vector<FileUse> mapped_files(pid_t pid);

}  // namespace packrun::node
