#pragma once

#include "node/post.h"

namespace packrun::node {

/// Runs `setup` lines, and returns the environment that they leave.
SetUp run_setup(Post& post, const RunSetup& setup);

}  // namespace packrun::node
