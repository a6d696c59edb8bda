#pragma once

#include <functional>
#include <memory>
#include <string>

#include "packrun/store/records.h"
#include "simulation.h"
#include "support/memory_disk.h"

namespace packrun::faults {

/// One job's view of the state folder. Tells of each record of its journal once that is said to be synced.
class WatchedDisk final : public store::Disk {
 public:
  WatchedDisk(store::Disk& disk, RunId run, PlantedFault planted_fault,
              std::function<void(store::Record&&)> on_synced);

  std::unique_ptr<store::AppendFile> create(const std::string& path) override;
  bool link(const std::string& from, const std::string& to) override {
    return disk_->link(from, to) || planted_fault_ == PlantedFault::link_never_refuses;
  }
  void rename(const std::string& from, const std::string& to) override { disk_->rename(from, to); }
  void remove(const std::string& path) override { disk_->remove(path); }
  void sync_folder(const std::string& path) override { disk_->sync_folder(path); }
  std::optional<std::string> read(const std::string& path, std::uint64_t offset, std::size_t limit) override {
    return disk_->read(path, offset, limit);
  }
  std::vector<std::string> list(const std::string& path) override { return disk_->list(path); }
  std::string full_path(const std::string& path) const override { return disk_->full_path(path); }

 private:
  class File;

  store::Disk* disk_;
  RunId run_;
  PlantedFault planted_fault_;
  std::function<void(store::Record&&)> on_synced_;
  std::unique_ptr<store::Disk> synced_;  // A copy of all that it has synced.
  std::uint64_t told_ = 0;
};

}  // namespace packrun::faults
