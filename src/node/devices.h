#pragma once

#include "packrun/node/capacity.h"

namespace packrun::node {

/// Fills in the node's devices, their source, the CPUs near them and the driver.
void detect_devices(const CapacityQuery& query, Capacity& capacity);

}  // namespace packrun::node
