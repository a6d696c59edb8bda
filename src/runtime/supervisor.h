#pragma once

#include <string>
#include <vector>

#include "packrun/runtime/world.h"
#include "runtime/ticket.h"

namespace packrun::runtime {

/// Starts this program on every node of the job, passes stop signals on to its master, and returns the
/// master's exit status. Throws UserError if no launcher brings up a world.
ExitStatus supervise(const batch::Allocation& allocation, const WorldOptions& options,
                     const Environment& environment);

/// For a rank.
void tell_supervisor(const Ticket& ticket, const Word& word);
/// For rank 0. From now on the supervisor's stop signals are this process's, and its death is SIGTERM.
void listen_to_supervisor(const Ticket& ticket);

/// `exec`, with a search of PATH. Exits as a shell would if that fails.
[[noreturn]] void replace_process(std::vector<std::string> words);

}  // namespace packrun::runtime
