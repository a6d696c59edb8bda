#include "packrun/store/numbered_log.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "packrun/base/files.h"
#include "packrun/base/text.h"
#include "store/format.h"
#include "store/temporary.h"

namespace packrun::store {

namespace {

void write_durably(Disk& disk, const std::string& path, std::string_view bytes) {
  const auto file = disk.create(path);
  file->append(bytes);
  file->sync();
  file->close();
}

}  // namespace

std::string NumberedLog::path(std::uint64_t number) const {
  return fmt::format("{}/{:0{}}{}", folder_, number, digits_, suffix_);
}

bool NumberedLog::append(std::uint64_t number, std::string_view bytes) const {
  return publish_file(*disk_, path(number), bytes);
}

std::optional<std::string> NumberedLog::read(std::uint64_t number) const {
  return disk_->read(path(number), 0, std::numeric_limits<std::uint32_t>::max());
}

void NumberedLog::replace(std::uint64_t number, std::string_view bytes) const {
  with_temporary(*disk_, [&](const std::string& temporary) {
    write_durably(*disk_, temporary, bytes);
    disk_->rename(temporary, path(number));
    disk_->sync_folder(folder_);
  });
}

bool NumberedLog::read_after(std::uint64_t number,
                             const std::function<bool(std::uint64_t, const std::string&)>& accept) const {
  while (const auto bytes = read(++number)) {
    if (!accept(number, *bytes)) return true;
  }
  return false;
}

std::vector<std::uint64_t> NumberedLog::numbers() const {
  std::vector<std::uint64_t> found;
  for (const std::string& name : disk_->list(folder_)) {
    if (!name.ends_with(suffix_)) continue;
    const std::int64_t number = parse_integer(name.substr(0, name.size() - suffix_.size())).value_or(0);
    if (number > 0) found.push_back(static_cast<std::uint64_t>(number));
  }
  std::ranges::sort(found);
  return found;
}

bool publish_file(Disk& disk, const std::string& path, std::string_view bytes) {
  bool won = false;
  with_temporary(disk, [&](const std::string& temporary) {
    write_durably(disk, temporary, bytes);
    won = disk.link(temporary, path);
    if (won) disk.sync_folder(parent_folder(path));
    disk.remove(temporary);
  });
  return won;
}

std::string checksummed_entry(std::string_view magic, std::uint64_t number, const std::string& body) {
  std::string head = file_header(magic, number);
  put_number(head, kFileHeaderSize, short_hash(body));
  return head + body;
}

std::optional<EntryBody> entry_body(std::string_view magic, std::uint64_t number, std::string_view bytes,
                                    const std::string& file) {
  constexpr std::size_t kBodyAt = kFileHeaderSize + sizeof(std::uint32_t);
  if (!has_file_header(bytes, magic, number, file) || bytes.size() < kBodyAt) return std::nullopt;
  const std::string_view body = bytes.substr(kBodyAt);
  if (number_at<std::uint32_t>(bytes, kFileHeaderSize) != short_hash(body)) return std::nullopt;
  return EntryBody{body, layout_after_header(bytes)};
}

}  // namespace packrun::store
