#include "store/format.h"

#include <fmt/core.h>

#include "packrun/base/error.h"
#include "packrun/base/hash.h"

namespace packrun::store {
namespace {

constexpr std::size_t kVersionAt = 8;
constexpr std::size_t kHeaderChecksumAt = 12;

}  // namespace

std::string file_header(std::string_view magic, std::uint64_t seed) {
  std::string header(magic);
  put_number(header, kVersionAt, kFormatVersion);
  put_number(header, kHeaderChecksumAt, short_hash(header, seed));
  return header;
}

bool has_file_header(std::string_view bytes, std::string_view magic, std::uint64_t seed,
                     const std::string& file) {
  if (bytes.size() < kFileHeaderSize || !bytes.starts_with(magic)) return false;
  const std::uint32_t checksum = short_hash(bytes.substr(0, kHeaderChecksumAt), seed);
  if (checksum != number_at<std::uint32_t>(bytes, kHeaderChecksumAt)) return false;
  refuse_newer_format(number_at<std::uint32_t>(bytes, kVersionAt), file);
  return true;
}

RecordLayout layout_after_header(std::string_view bytes) {
  return number_at<std::uint32_t>(bytes, kVersionAt) == 1 ? RecordLayout::format1 : RecordLayout::sized;
}

void refuse_newer_format(std::uint32_t version, const std::string& file) {
  if (version <= kFormatVersion) return;
  throw UserError(
      {{file, 0,
        fmt::format("a newer packrun wrote this in state format {}, and this one reads up to format {}",
                    version, kFormatVersion),
        "use the newer packrun, or start afresh in another folder with --state DIR"}});
}

}  // namespace packrun::store
