#pragma once

#include <cstddef>

#include "node/ipc/shared_state.h"
#include "packrun/base/environment.h"
#include "packrun/base/owned.h"
#include "packrun/node/node_agent.h"

namespace packrun::node {

/// The rank's side of the fork server: it starts that process, and asks it for keepers.
struct ForkServer::Impl {
  Impl();
  ~Impl();

  /// Returns the socket to a new keeper, without waiting for it. The socket closes once the keeper and
  /// all that it started are gone, or if it could not be made.
  Fd make_keeper(std::size_t index) const;

  Environment environment;  ///< The rank's environment, before MPI added to it.
  SharedState* shared = nullptr;
  Fd wakeup_fd;  ///< Becomes readable when a keeper gets a stop signal.
  Fd requests;
  pid_t pid = 0;
};

}  // namespace packrun::node
