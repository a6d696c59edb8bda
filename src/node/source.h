#pragma once

#include <cstddef>

#include "node/board.h"
#include "packrun/base/environment.h"
#include "packrun/base/owned.h"
#include "packrun/node/node_agent.h"

namespace packrun::node {

struct ForkServer::Impl {
  Impl();
  ~Impl();

  /// Returns the socket to a new keeper, without waiting for it. The socket closes once the keeper and
  /// all that it started are gone, or if it could not be made.
  Fd make_keeper(std::size_t cell) const;

  Environment environment;  ///< As it was before MPI added to it.
  Board* board = nullptr;
  Fd bell;  ///< Becomes readable when a keeper gets a stop signal.
  Fd requests;
  pid_t pid = 0;
};

}  // namespace packrun::node
