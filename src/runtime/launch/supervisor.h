#pragma once

#include <string>
#include <vector>

#include "packrun/runtime/bootstrap.h"
#include "runtime/launch/launch_protocol.h"

// The supervisor, which runs an MPI launcher as its child, and the ranks' end of its protocol.
namespace packrun::runtime {

/// Starts this program on every node of the job, passes stop signals on to its master, and returns the
/// master's exit status. Throws UserError if no launcher works.
ExitStatus supervise(const batch::Allocation& allocation, const BootstrapOptions& options,
                     const Environment& environment);

/// Starts the thread of rank 0 that notes the supervisor's stop signals, and its death as SIGTERM.
void listen_to_supervisor(const LaunchToken& token);

/// `exec`, with a search of PATH. Exits as a shell would if that fails.
[[noreturn]] void replace_process(std::vector<std::string> words);

}  // namespace packrun::runtime
