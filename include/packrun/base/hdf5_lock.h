#pragma once

#include <mutex>

namespace packrun {

/// Hold this around every use of HDF5, most builds of which are not thread-safe.
[[nodiscard]] inline std::unique_lock<std::recursive_mutex> lock_hdf5() {
  static std::recursive_mutex mutex;
  return std::unique_lock(mutex);
}

}  // namespace packrun
