#pragma once

#include <string_view>

#include "packrun/cli/command.h"
#include "packrun/view/observer.h"

// What the commands that only read the state share.
namespace packrun::cli {

Positional task_argument();  ///< `TASK`

/// Throws UserError if there is neither a workflow file nor a state folder.
view::Observer observe(const Arguments& arguments, bool list_queue);
/// Says on standard error what could not be read.
void warn_of_damage(const view::Snapshot& snapshot);
/// Writes to standard output. Throws if it cannot, so that a full disk does not pass for a short result.
void print_result(std::string_view text);

}  // namespace packrun::cli
