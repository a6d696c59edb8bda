#pragma once

#include "batch/registry.h"

namespace packrun::batch::pbs {

// The implementation of BatchSystem for the PBS family, and what its files share.

/// `pro` is PBS Pro or OpenPBS. `unknown` only reads and writes directives, where no scheduler is named.
enum class Flavor { pro, torque, unknown };
inline std::string name_of(Flavor flavor) { return flavor == Flavor::torque ? "torque" : "pbs"; }

RegistryRow registry_row();
std::unique_ptr<ScriptDialect> make_dialect(Flavor flavor);

}  // namespace packrun::batch::pbs
