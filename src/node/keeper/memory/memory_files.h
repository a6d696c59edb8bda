#pragma once

#include <map>
#include <set>

#include "node/ipc/messages.h"
#include "node/keeper/memory/mapping_meter.h"
#include "node/keeper/memory/new_files.h"

namespace packrun::node {

constexpr const char* kShm = "/dev/shm";

/// The files that an attempt keeps in memory: those in /dev/shm, and its scratch folder if that is on tmpfs.
///
/// The kernel does not say who made a file. One in /dev/shm is taken for the attempt's own if it is younger
/// than the attempt, one of the attempt's processes was seen writing it, and no other attempt's was.
class MemoryFiles {
 public:
  /// Forgets the previous attempt's files.
  void begin();
  void set_scratch(const std::string& folder);

  FilesResult measure(const std::vector<pid_t>& processes, const std::vector<std::uint64_t>& disputed = {});
  /// The size of the files that are known. Unlinked ones are gone with their processes, and do not count.
  Bytes size();
  bool has_files_in_shm() const { return !files_.empty(); }

  /// Removes the attempt's own files, unless a process uses them or they are or lie in one of `kept`.
  /// Returns a note on what it removed, or an empty string.
  std::string remove_own(const std::vector<std::string>& kept);
  /// `left 150M in the node's memory: a, b`, or an empty string if that would be less than a megabyte.
  std::string describe_left();

 private:
  struct Entry {
    std::string path;
    bool is_folder = false;
    bool is_own = false;  // Beyond doubt.
  };

  void claim(const std::string& path, bool may_be_own, std::vector<std::uint64_t>& claimed);
  /// Follows the files that were renamed, and forgets those that are gone.
  void locate();
  /// The known files and folders that lie in none of the others.
  std::vector<std::string> outermost() const;

  NewFiles new_files_{kShm};
  std::string scratch_;                   // Empty unless it is in memory.
  std::map<std::uint64_t, Entry> files_;  // By inode.
  std::set<std::uint64_t> disputed_;
  MappingMeter mappings_;
};

}  // namespace packrun::node
