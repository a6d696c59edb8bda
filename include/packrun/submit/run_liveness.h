#pragma once

#include "packrun/base/environment.h"
#include "packrun/store/records.h"

namespace packrun::submit {

/// Whether a run lives. Its process tells only if it is dead on this host. Otherwise the batch system is
/// asked about its job, which may take seconds.
Liveness liveness_of(const store::RunOwner& owner, const Environment& environment);

}  // namespace packrun::submit
