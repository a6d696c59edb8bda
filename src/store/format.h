#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include "packrun/base/encoding.h"
#include "packrun/base/hash.h"
#include "packrun/store/records.h"

// What the journals and the checkpoint have in common. See docs/state-format.md.
namespace packrun::store {

constexpr std::size_t kFileHeaderSize = 16;

/// Eight bytes of `magic`, the format version, and a checksum of both. The same in every version.
std::string file_header(std::string_view magic, std::uint64_t seed);
/// Whether `bytes` start with such a header. Throws UserError if it is of a newer format.
bool has_file_header(std::string_view bytes, std::string_view magic, std::uint64_t seed,
                     const std::string& file);
/// The layout of what follows a header that has_file_header() has accepted.
RecordLayout layout_after_header(std::string_view bytes);

/// Format 1 has no Marked::may_stay_done, and gives such a task this reason.
constexpr std::string_view kFormat1MayStayDone = "the tasks that it waits for ran again or changed";

/// Throws UserError if `version` is newer than ours.
void refuse_newer_format(std::uint32_t version, const std::string& file);

static_assert(std::endian::native == std::endian::little, "state folders are little-endian");

template <class Number>
Number number_at(std::string_view bytes, std::size_t offset) {
  Number number{};
  std::memcpy(&number, bytes.data() + offset, sizeof number);
  return number;
}

template <class Number>
void put_number(std::string& bytes, std::size_t offset, Number number) {
  if (bytes.size() < offset + sizeof number) bytes.resize(offset + sizeof number);
  std::memcpy(bytes.data() + offset, &number, sizeof number);
}

}  // namespace packrun::store
