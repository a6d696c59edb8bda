#include "packrun/store/journal.h"

#include <fmt/core.h>

#include <charconv>
#include <limits>
#include <mutex>

#include "packrun/base/encoding.h"
#include "store/format.h"
#include "store/journal/journal_reader.h"

namespace packrun::store {
namespace {

constexpr const char* kJournalFolder = "journals";

/// Fills in the checksums of the frames from `start` on. `batch` will be written at `offset`.
void checksum_frames(std::string& batch, std::size_t start, RunId run, std::uint64_t offset) {
  while (start < batch.size()) {
    const std::string_view frame = std::string_view(batch).substr(start);
    const std::size_t length = number_at<std::uint32_t>(frame, 0);
    put_number(batch, start + kFramePayloadChecksumAt, short_checksum(frame.substr(kFrameHeadSize, length)));
    put_number(batch, start + kFrameHeadChecksumAt, frame_head_checksum(frame, run, offset + start));
    start += kFrameHeadSize + length;
  }
}

}  // namespace

struct JournalWriter::Impl {
  Impl(Disk& its_disk, RunId its_run) : disk(its_disk), run(its_run) {}

  /// Writes what is buffered, after a sync mark. Needs `file_mutex`.
  void write_batch(bool even_if_empty) {
    std::string batch;
    {
      const std::scoped_lock lock(buffer_mutex);
      if (file && buffer.size() == kFrameHeadSize && !even_if_empty) return;
      batch = std::exchange(buffer, std::string(kFrameHeadSize, '\0'));
    }
    const bool first = !file;
    if (first) {
      file = disk.create(journal_path(run));
      batch.insert(0, file_header(kJournalMagic, static_cast<std::uint64_t>(run)));
    }
    checksum_frames(batch, first ? kFileHeaderSize : 0, run, length);
    file->append(batch);
    file->sync();
    if (first) disk.sync_folder(kJournalFolder);
    length += batch.size();
  }

  /// Runs `write` unless the journal is closed, and remembers its failure.
  template <class Write>
  std::uint64_t guarded(const Write& write) {
    const std::scoped_lock lock(file_mutex);
    if (failure) throw SaveError(*failure);
    try {
      if (!closed) write();
    } catch (const SaveError& error) {
      failure = error.what();
      throw;
    }
    return length;
  }

  Disk& disk;
  RunId run;

  std::mutex buffer_mutex;
  /// A sync mark and then frames, all without their checksums, which are left to the flushing thread.
  std::string buffer = std::string(kFrameHeadSize, '\0');

  std::mutex file_mutex;
  std::unique_ptr<AppendFile> file;
  std::uint64_t length = 0;
  std::optional<std::string> failure;
  bool closed = false;
};

JournalWriter::JournalWriter(Disk& disk, RunId run) : impl_(std::make_unique<Impl>(disk, run)) {}
JournalWriter::~JournalWriter() = default;

void JournalWriter::append(const Record& record) {
  const std::scoped_lock lock(impl_->buffer_mutex);
  std::string& buffer = impl_->buffer;
  const std::size_t start = buffer.size();
  buffer.append(kFrameHeadSize, '\0');
  Encoder{buffer}(record);
  const std::size_t length = buffer.size() - start - kFrameHeadSize;
  ensure(length <= std::numeric_limits<std::uint32_t>::max(), "a record is shorter than 4G");
  put_number(buffer, start, static_cast<std::uint32_t>(length));
}

std::uint64_t JournalWriter::flush() {
  return impl_->guarded([&] { impl_->write_batch(false); });
}

void JournalWriter::close() {
  impl_->guarded([&] {
    impl_->write_batch(false);
    impl_->write_batch(true);  // The last mark tells damage to the last batch from a torn tail.
    impl_->file->close();
    impl_->closed = true;
  });
}

std::size_t JournalWriter::buffered() const {
  const std::scoped_lock lock(impl_->buffer_mutex);
  return impl_->buffer.size() - kFrameHeadSize;
}

std::string journal_path(RunId run) { return fmt::format("{}/{}.journal", kJournalFolder, to_string(run)); }

std::vector<RunId> list_journals(Disk& disk) {
  std::vector<RunId> runs;
  for (const std::string& name : disk.list(kJournalFolder)) {
    std::uint64_t number = 0;
    std::from_chars(name.data(), name.data() + name.size(), number, 16);
    if (journal_path(RunId{number}) == fmt::format("{}/{}", kJournalFolder, name))
      runs.push_back(RunId{number});
  }
  return runs;
}

std::uint64_t read_journal(Disk& disk, RunId run, std::uint64_t offset,
                           const std::function<void(Record&&)>& visit, Diagnostics& damage) {
  JournalReader reader(disk, run, offset, damage);
  for (;;) {
    Record record;
    if (!reader.next(record)) return reader.offset();
    visit(std::move(record));
  }
}

}  // namespace packrun::store
