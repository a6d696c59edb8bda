#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>

#include "packrun/store/disk.h"

namespace packrun::store {

/// Another Disk, whose operations can be made to fail. It must outlive its files.
class FailingDisk final : public Disk {
 public:
  enum class Fault {
    once,
    lasting,  ///< Every later operation fails too, as if the process had died there.
  };

  explicit FailingDisk(std::unique_ptr<Disk> disk) : disk_(std::move(disk)) {}

  /// Counts from 1, from now, the operations that change something. The one that fails throws SaveError
  /// and has no effect, but that an append writes half. Zero ends all failing.
  void fail_at_operation(std::int64_t number, Fault fault = Fault::once);
  bool fault_reached() const;

  std::unique_ptr<AppendFile> create(const std::string& path) override;
  bool link(const std::string& from, const std::string& to) override;
  void rename(const std::string& from, const std::string& to) override;
  void remove(const std::string& path) override;
  void sync_folder(const std::string& path) override;
  std::optional<std::string> read(const std::string& path, std::uint64_t offset, std::size_t limit) override {
    return disk_->read(path, offset, limit);
  }
  std::vector<std::string> list(const std::string& path) override { return disk_->list(path); }
  std::string full_path(const std::string& path) const override { return disk_->full_path(path); }

 private:
  class File;

  /// Counts an operation, and throws if it is to fail.
  void count(std::string_view verb, const std::string& path);

  std::unique_ptr<Disk> disk_;
  mutable std::mutex mutex_;
  std::int64_t left_ = 0;
  Fault fault_ = Fault::once;
  bool reached_ = false;
};

}  // namespace packrun::store
