#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "node/children.h"
#include "packrun/protocol/messages.h"

// What a failure says about itself.
namespace packrun::node {

/// `exit status 3`, `killed by SIGSEGV`
std::string describe_exit(const Exit& exit);

struct MemoryComplaint {
  protocol::Ending ending = protocol::Ending::allocation_failed;  ///< Or gpu_memory_failed.
  std::string line;
};

/// Whether a log ends in a failed allocation.
std::optional<MemoryComplaint> find_memory_complaint(std::string_view log);

}  // namespace packrun::node
