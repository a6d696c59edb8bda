#pragma once

#include <optional>
#include <string>
#include <vector>

#include "packrun/base/environment.h"
#include "packrun/base/units.h"

namespace packrun {

struct CommandResult {
  /// Nothing if it could not start, was killed or ran out of time; `errors` then says which.
  std::optional<int> status;
  std::string output;
  std::string errors;

  bool succeeded() const { return status == 0; }
};

/// The first executable file of this name on the environment's PATH.
std::optional<std::string> find_program(const std::string& name, const Environment& environment);

/// Runs a program with no shell and no input, in `folder` if given. It does not fork, so any thread of an
/// MPI process may call it.
CommandResult run_command(const std::vector<std::string>& command, const Environment& environment,
                          Duration timeout, const std::string& folder = {});

}  // namespace packrun
