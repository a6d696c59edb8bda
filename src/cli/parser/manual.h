#pragma once

#include <string>
#include <vector>

#include "cli/parser/command.h"

// The version text, the man page and the completion script. The last two are generated from the commands.
namespace packrun::cli {

/// The version, and what it was built with.
std::string version_text();
/// The man page in roff. `global_flags` are those that go with no command.
std::string man_page(const std::vector<Command>& commands, const std::vector<Option>& global_flags);
std::string bash_completion(const std::vector<Command>& commands, const std::vector<Option>& global_flags);

}  // namespace packrun::cli
