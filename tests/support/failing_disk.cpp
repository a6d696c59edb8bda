#include "support/failing_disk.h"

#include <fmt/core.h>

#include <cerrno>

#include "packrun/base/error.h"

namespace packrun::store {

class FailingDisk::File final : public AppendFile {
 public:
  File(FailingDisk& disk, std::string path)
      : disk_(disk), path_(std::move(path)), file_(disk.disk_->create(path_)) {}

  void append(std::string_view data) override {
    try {
      disk_.count("write", path_);
    } catch (const SaveError&) {
      file_->append(data.substr(0, data.size() / 2));
      throw;
    }
    file_->append(data);
  }
  void sync() override {
    disk_.count("sync", path_);
    file_->sync();
  }
  void close() override {
    disk_.count("close", path_);
    file_->close();
  }

 private:
  FailingDisk& disk_;
  std::string path_;
  std::unique_ptr<AppendFile> file_;
};

void FailingDisk::fail_at_operation(std::int64_t number, Fault fault) {
  const std::scoped_lock lock(mutex_);
  left_ = number;
  fault_ = fault;
  reached_ = false;
}

bool FailingDisk::fault_reached() const {
  const std::scoped_lock lock(mutex_);
  return reached_;
}

void FailingDisk::count(std::string_view verb, const std::string& path) {
  const std::scoped_lock lock(mutex_);
  const bool fails = left_ > 0 ? --left_ == 0 : reached_ && fault_ == Fault::lasting;
  if (!fails) return;
  reached_ = true;
  throw SaveError(fmt::format("cannot {} {}: {}", verb, full_path(path), describe_errno(EIO)));
}

std::unique_ptr<AppendFile> FailingDisk::create(const std::string& path) {
  count("create", path);
  return std::make_unique<File>(*this, path);
}

bool FailingDisk::link(const std::string& from, const std::string& to) {
  count("create", to);
  return disk_->link(from, to);
}

void FailingDisk::rename(const std::string& from, const std::string& to) {
  count("replace", to);
  disk_->rename(from, to);
}

void FailingDisk::remove(const std::string& path) {
  count("remove", path);
  disk_->remove(path);
}

void FailingDisk::sync_folder(const std::string& path) {
  count("sync", path);
  disk_->sync_folder(path);
}

}  // namespace packrun::store
