#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "packrun/base/units.h"
#include "packrun/store/disk.h"
#include "support/failing_disk.h"

namespace packrun::store {

/// A state folder in memory that several hosts share, with the faults of a network file system. The same
/// calls always have the same results. It can hold no checkpoint, since HDF5 needs a real file.
class MemoryFileSystem {
 public:
  MemoryFileSystem();

  /// The folder as `host` sees it. It may outlive this object, and stays usable after a crash.
  std::unique_ptr<FailingDisk> mount(const std::string& host = {});

  /// What a host changes from now on shows on the others this much later. Even so, create() and link()
  /// know at once whether a name is taken, and read() whether a file that the host knows is gone.
  void set_delay(Duration delay);
  /// A host that has found a file missing believes so for this long, unless it tries to make that file.
  void set_absence_cache(Duration length);
  void set_time(Instant now);

  /// The host loses power. Of what it has not synced and no other host has seen, a part chosen by `seed`
  /// survives, perhaps with a hole of zeros; with the seed 0, none does. Its open files fail from now on.
  void crash(const std::string& host, std::uint64_t seed = 0);

 private:
  struct Server;
  class Mount;
  class File;

  std::shared_ptr<Server> server_;
};

}  // namespace packrun::store
