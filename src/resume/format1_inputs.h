#pragma once

#include <string>
#include <vector>

#include "packrun/store/fingerprints.h"

// The one hash of all inputs by which state format 1 knows a result. It must never change.
namespace packrun::resume {

enum class ReadContents { no, yes };

/// Looks at files and at the files beneath folders, following links. Only names beneath an input count. A
/// missing input has a fingerprint too. `outputs` and state folders are passed over. Paths are absolute.
store::InputFingerprint fingerprint_inputs(const std::vector<std::string>& inputs,
                                           const std::vector<std::string>& outputs,
                                           ReadContents read_contents);

}  // namespace packrun::resume
