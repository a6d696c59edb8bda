#pragma once

#include <string>
#include <vector>

#include "packrun/base/hash.h"
#include "packrun/base/units.h"

namespace packrun {

/// What a task's inputs were at some moment. All zero for a step without inputs.
struct InputFingerprint {
  Bytes size;
  Hash times = 0;     ///< Of names, sizes and whole-second times.
  Hash contents = 0;  ///< The same, but with its content in place of the time of a file under 1M.

  bool operator==(const InputFingerprint&) const = default;
  PACKRUN_FIELDS(size, times, contents)
};

enum class ReadContents { no, yes };

/// Looks at files and at the files beneath folders, following links. Only names beneath an input
/// count, so moving a study changes nothing. A missing input has a fingerprint too. The task's own `outputs`
/// and state folders are passed over. Paths are absolute.
InputFingerprint fingerprint_inputs(const std::vector<std::string>& inputs,
                                    const std::vector<std::string>& outputs, ReadContents read_contents);

}  // namespace packrun
