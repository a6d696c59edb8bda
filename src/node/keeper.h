#pragma once

#include "node/board.h"
#include "packrun/base/owned.h"

namespace packrun::node {

/// The whole life of a keeper process. It works for the rank at the other end of `socket`, and leaves no
/// process behind when that has gone.
void run_keeper(Fd socket, Board& board, Cell& cell);

}  // namespace packrun::node
