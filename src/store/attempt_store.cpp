#include "store/attempt_store.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <cerrno>
#include <type_traits>
#include <vector>

#include "packrun/base/files.h"
#include "packrun/base/owned.h"

namespace packrun::store {
namespace {

static_assert(std::is_trivially_copyable_v<AttemptRow>);

class AttemptsOnDisk final : public AttemptStore {
 public:
  explicit AttemptsOnDisk(std::string path) : path_(std::move(path)) {}

  std::uint32_t size() const override { return size_; }
  const AttemptRow& get(std::uint32_t index) override { return page_of(index).rows[index % kPageRows]; }
  AttemptRow& change(std::uint32_t index) override {
    CachedRows& page = page_of(index);
    page.changed = true;
    return page.rows[index % kPageRows];
  }
  void add(const AttemptRow& row) override {
    change(size_) = row;
    ++size_;
  }
  void clear() override {
    size_ = 0;
    pages_.assign(kPages, {});
  }

 private:
  static constexpr std::uint32_t kPageRows = 64;
  static constexpr std::uint32_t kPages = 512;
  static constexpr std::size_t kPageBytes = kPageRows * sizeof(AttemptRow);

  struct CachedRows {
    std::uint32_t number = kNone;
    bool changed = false;
    std::vector<AttemptRow> rows;
  };

  CachedRows& page_of(std::uint32_t index) {
    const std::uint32_t number = index / kPageRows;
    CachedRows& page = pages_[number % kPages];
    if (page.number == number) return page;
    if (page.changed) write_out(page);
    page.number = number;
    page.changed = false;
    page.rows.resize(kPageRows);
    if (number * kPageRows < size_) read_in(page);
    return page;
  }

  static off_t offset_of(const CachedRows& page) { return static_cast<off_t>(page.number * kPageBytes); }

  void write_out(const CachedRows& page) {
    if (!file_) {
      file_ = Fd(open(path_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
      if (!file_ || unlink(path_.c_str()) != 0) fail();
    }
    const std::string_view bytes(reinterpret_cast<const char*>(page.rows.data()), kPageBytes);
    if (lseek(file_.get(), offset_of(page), SEEK_SET) < 0 || !write_all(file_.get(), bytes)) fail();
  }

  void read_in(CachedRows& page) const {
    ssize_t count = 0;
    do {
      errno = EIO;  // Stands for a short read.
      count = pread(file_.get(), page.rows.data(), kPageBytes, offset_of(page));
    } while (count < 0 && errno == EINTR);
    if (count != static_cast<ssize_t>(kPageBytes)) fail();
  }

  [[noreturn]] void fail() const {
    const int error = errno;
    throw SaveError(fmt::format("cannot write {}: {}", path_, describe_errno(error)));
  }

  std::string path_;
  Fd file_;
  std::uint32_t size_ = 0;
  std::vector<CachedRows> pages_ = std::vector<CachedRows>(kPages);
};

}  // namespace

std::unique_ptr<AttemptStore> attempts_on_disk(std::string scratch_path) {
  return std::make_unique<AttemptsOnDisk>(std::move(scratch_path));
}

}  // namespace packrun::store
