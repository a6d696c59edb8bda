#pragma once

#include <string>
#include <vector>

#include "packrun/cli/command.h"

// What packrun says about itself. The commands are those that the parser gets, so none of it goes stale.
namespace packrun::cli {

/// The version, and what it was built with.
std::string version_text();
/// In roff. `own_flags` are those that go with no command.
std::string man_page(const std::vector<Command>& commands, const std::vector<Option>& own_flags);
std::string bash_completion(const std::vector<Command>& commands, const std::vector<Option>& own_flags);

}  // namespace packrun::cli
