#pragma once

#include <set>
#include <string>

#include "packrun/base/units.h"

namespace packrun::node {

/// Tells the files in a tmpfs folder that were made after a given moment from older ones.
class NewFiles {
 public:
  enum class Age : std::uint8_t { older, newer, unknown };

  /// tmpfs keeps a file's time of birth from Linux 5.18 on. Without that, the folder's top is listed.
  NewFiles(std::string folder, bool has_birth_times)
      : folder_(std::move(folder)), has_birth_times_(has_birth_times) {}
  explicit NewFiles(const std::string& folder);

  /// Sets the moment to now.
  void mark();
  Age age_of(const std::string& path) const;

 private:
  std::string folder_;
  bool has_birth_times_;
  WallTime marked_, listed_;
  std::set<std::uint64_t> old_inodes_;
};

}  // namespace packrun::node
