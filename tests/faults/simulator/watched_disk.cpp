#include "watched_disk.h"

#include <utility>

#include "packrun/store/journal.h"

namespace packrun::faults {

class WatchedDisk::File final : public store::AppendFile {
 public:
  File(WatchedDisk& owner, const std::string& path) : owner_(&owner), file_(owner.disk_->create(path)) {
    owner.synced_->remove(path);
    copy_ = owner.synced_->create(path);
  }

  void append(std::string_view data) override {
    file_->append(data);
    unsynced_ += data;
  }

  void sync() override {
    if (owner_->planted_fault_ != PlantedFault::sync_does_nothing) file_->sync();
    copy_->append(std::exchange(unsynced_, {}));
    Diagnostics damage;
    owner_->told_ =
        store::read_journal(*owner_->synced_, owner_->run_, owner_->told_, owner_->on_synced_, damage);
    ensure(damage.empty(), "a journal reads back as it was written");
  }

  void close() override { file_->close(); }

 private:
  WatchedDisk* owner_;
  std::unique_ptr<store::AppendFile> file_;
  std::unique_ptr<store::AppendFile> copy_;
  std::string unsynced_;
};

WatchedDisk::WatchedDisk(store::Disk& disk, RunId run, PlantedFault planted_fault,
                         std::function<void(store::Record&&)> on_synced)
    : disk_(&disk),
      run_(run),
      planted_fault_(planted_fault),
      on_synced_(std::move(on_synced)),
      synced_(store::MemoryFileSystem().mount()) {}

std::unique_ptr<store::AppendFile> WatchedDisk::create(const std::string& path) {
  return std::make_unique<File>(*this, path);
}

}  // namespace packrun::faults
