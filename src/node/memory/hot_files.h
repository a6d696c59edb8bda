// Tells thrashing from streaming, and remembers which mapped files must stay in the page cache.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "packrun/base/fields.h"
#include "packrun/base/ids.h"
#include "packrun/base/units.h"

namespace packrun::node {

struct MappedFile {
  std::string path;
  Bytes size;  ///< Of the mapped part.

  bool operator==(const MappedFile&) const = default;
  PACKRUN_FIELDS(path, size)
};

/// The large files that an attempt maps.
struct Mappings {
  std::vector<MappedFile> files;
  Bytes read;  ///< From storage, through these mappings.

  PACKRUN_FIELDS(files, read)
};

struct SlotMappings {
  SlotId slot{};
  StepId step{};
  Bytes used;
  Duration work{};  ///< As in guard::SlotMemory.
  Mappings mappings;
};

class HotFiles {
 public:
  struct Thrashing {
    Bytes size;
    std::string largest;          ///< The path of the largest file.
    std::vector<SlotId> to_stop;  ///< With these gone, the files fit.
    bool is_news = false;
  };

  /// Call while evicted pages are being read again. Tasks thrash if their files do not fit into the `free`
  /// memory, and they have read more than the files hold. `memory` is what tasks and their cache may have.
  std::optional<Thrashing> examine(std::vector<SlotMappings> slots, Bytes free, Bytes memory);

  /// The cache that tasks of these steps need together, with one entry for each task.
  Bytes needed_by(const std::vector<StepId>& steps) const;
  bool empty() const { return steps_.empty(); }

 private:
  struct StepFiles {
    std::map<std::string, Bytes> shared;
    Bytes each;  // For files that each task has to itself.
  };

  std::map<StepId, StepFiles> steps_;
};

}  // namespace packrun::node
