#pragma once

#include <hdf5.h>

#include <cstdlib>
#include <mutex>

#include "packrun/base/owned.h"

// What every part that links HDF5 must agree on.
namespace packrun::hdf5 {

/// Hold one around all HDF5 calls, closing handles included: most builds of it are not thread-safe.
class Lock {
 public:
  Lock() : lock_(mutex()) {
    // After a close that failed on a full disk, the library's exit handler would crash.
    (void)H5dont_atexit();
    (void)H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  }

 private:
  static std::mutex& mutex() {
    static std::mutex instance;
    return instance;
  }

  std::scoped_lock<std::mutex> lock_;
};

using File = Owned<hid_t, H5Fclose>;
using Group = Owned<hid_t, H5Gclose>;
using Dataset = Owned<hid_t, H5Dclose>;
using Attribute = Owned<hid_t, H5Aclose>;
using Space = Owned<hid_t, H5Sclose>;
using Type = Owned<hid_t, H5Tclose>;
using Properties = Owned<hid_t, H5Pclose>;

/// File access properties that take no lock, since many cluster file systems have none.
inline Properties access_without_locks() {
  Properties access(H5Pcreate(H5P_FILE_ACCESS));
#if H5_VERSION_GE(1, 12, 1) || (H5_VERSION_GE(1, 10, 7) && !H5_VERSION_GE(1, 11, 0))
  (void)H5Pset_file_locking(access.get(), false, true);
#else
  (void)setenv("HDF5_USE_FILE_LOCKING", "FALSE", 0);
#endif
  return access;
}

}  // namespace packrun::hdf5
