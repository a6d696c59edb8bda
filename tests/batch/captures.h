#pragma once

#include <string>
#include <vector>

#include "packrun/base/files.h"
#include "packrun/base/text.h"
#include "packrun/batch/allocation.h"
#include "support/catch.h"

inline std::string capture_path(const std::string& name) {
  return PACKRUN_SOURCE_DIR "/tests/batch/captures/" + name;
}

inline std::string read_capture(const std::string& name) {
  const auto text = packrun::read_file(capture_path(name));
  REQUIRE(text);
  return text.value_or("");
}

/// `n1 8 3200M 0; n2 2 800M 0`: CPUs, memory and GPUs, with `?` for what is not known.
inline std::string shares_of(const packrun::batch::Allocation& allocation) {
  std::vector<std::string> grants;
  for (const auto& grant : allocation.nodes) {
    grants.push_back(packrun::join({grant.node, grant.cpus ? std::to_string(*grant.cpus) : "?",
                                    grant.memory ? std::to_string(grant.memory->count() >> 20) + "M" : "?",
                                    grant.gpus ? std::to_string(*grant.gpus) : "?"},
                                   " "));
  }
  return packrun::join(grants, "; ");
}
