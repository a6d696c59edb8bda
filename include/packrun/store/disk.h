#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace packrun::store {

/// A file that is being appended to. Every call throws SaveError if it fails.
class AppendFile {
 public:
  virtual ~AppendFile() = default;
  virtual void append(std::string_view data) = 0;
  virtual void sync() = 0;
  virtual void close() = 0;
};

/// The state folder's file system, so that tests can fail and delay each operation. Paths are relative
/// to the folder. Calls throw SaveError if they fail. Any thread may call.
class Disk {
 public:
  virtual ~Disk() = default;

  /// Makes the file, which must be new, and the folders above it.
  virtual std::unique_ptr<AppendFile> create(const std::string& path) = 0;
  /// Gives a file a second name. False if that name is taken: the one step that jobs race on.
  virtual bool link(const std::string& from, const std::string& to) = 0;
  virtual void rename(const std::string& from, const std::string& to) = 0;
  /// A missing file is no failure.
  virtual void remove(const std::string& path) = 0;
  /// Makes a folder's entries durable.
  virtual void sync_folder(const std::string& path) = 0;

  /// Up to `limit` bytes from `offset` on. Nothing if the file is missing, or not yet visible here.
  virtual std::optional<std::string> read(const std::string& path, std::uint64_t offset,
                                          std::size_t limit) = 0;
  /// The names in a folder; none if it is missing.
  virtual std::vector<std::string> list(const std::string& path) = 0;
  /// For messages, and for HDF5.
  virtual std::string full_path(const std::string& path) const = 0;
};

/// The Disk of a real folder. The folder is made only by the first write.
std::unique_ptr<Disk> real_disk(const std::string& folder);

/// Throws the SaveError for a state folder that is no longer where the run began it.
[[noreturn]] void throw_folder_is_gone(const std::string& problem);

}  // namespace packrun::store
