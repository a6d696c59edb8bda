#include "store/journal/journal_reader.h"

#include <fmt/core.h>

#include <algorithm>

#include "packrun/base/encoding.h"
#include "packrun/store/history.h"
#include "store/format.h"

namespace packrun::store {

namespace {

bool is_of_a_later_kind(std::string_view payload) {
  return payload.size() > 1 && payload[0] == kSizedRecordMark &&
         static_cast<unsigned char>(payload[1]) >= std::variant_size_v<Record>;
}

bool decode_record(std::string_view payload, Record& record) {
  const bool is_sized = payload.front() == kSizedRecordMark;
  Decoder decoder(payload.substr(is_sized ? 1 : 0), is_sized ? RecordLayout::sized : RecordLayout::format1);
  decoder(record);
  if (auto* marked = std::get_if<record::Marked>(&record); marked != nullptr && !is_sized)
    marked->may_stay_done = marked->reason == kFormat1MayStayDone;
  return decoder.complete();
}

}  // namespace

std::uint32_t frame_head_checksum(std::string_view frame, RunId run, std::uint64_t offset) {
  return short_hash(frame.substr(0, kFrameHeadChecksumAt), static_cast<std::uint64_t>(run) ^ offset);
}

JournalReader::JournalReader(Disk& disk, RunId run, std::uint64_t offset, Diagnostics& damage)
    : disk_(disk), run_(run), path_(journal_path(run)), offset_(offset), damage_(damage) {}

bool JournalReader::next(Record& record) {
  if (offset_ == 0 && !pass_header()) return false;
  for (;;) {
    const Frame frame = frame_at(offset_);
    if (frame.kind == Frame::Kind::cut_short) return false;
    if (frame.kind == Frame::Kind::bad) {
      if (!pass_bad_frame()) return false;
      continue;
    }
    const std::uint64_t start = std::exchange(offset_, offset_ + kFrameHeadSize + frame.payload.size());
    if (frame.payload.empty()) continue;
    if (is_of_a_later_kind(frame.payload)) continue;
    if (decode_record(frame.payload, record)) return true;
    report(fmt::format("the record at byte {} is damaged and was skipped", start));
  }
}

std::string_view JournalReader::bytes_at(std::uint64_t offset, std::size_t count) {
  constexpr std::size_t kFirstRead = 16 << 10;
  constexpr std::size_t kLargestRead = 1 << 20;
  if (offset < window_offset_ || (offset + count > window_offset_ + window_.size() && !window_at_end_)) {
    const std::size_t wanted = std::max(count, std::clamp(window_.size() * 4, kFirstRead, kLargestRead));
    window_ = disk_.read(path_, offset, wanted).value_or("");
    window_offset_ = offset;
    window_at_end_ = window_.size() < wanted;
  }
  const std::uint64_t start = std::min<std::uint64_t>(offset - window_offset_, window_.size());
  return std::string_view(window_).substr(start, count);
}

JournalReader::Frame JournalReader::frame_at(std::uint64_t offset) {
  const std::string_view head = bytes_at(offset, kFrameHeadSize);
  if (head.size() < kFrameHeadSize) return {Frame::Kind::cut_short, {}};
  if (number_at<std::uint32_t>(head, kFrameHeadChecksumAt) != frame_head_checksum(head, run_, offset)) {
    return {Frame::Kind::bad, {}};
  }
  const std::size_t length = number_at<std::uint32_t>(head, 0);
  const auto checksum = number_at<std::uint32_t>(head, kFramePayloadChecksumAt);
  const std::string_view payload = bytes_at(offset + kFrameHeadSize, length);
  if (payload.size() < length) return {Frame::Kind::cut_short, {}};
  return {short_hash(payload) == checksum ? Frame::Kind::whole : Frame::Kind::bad, payload};
}

bool JournalReader::pass_header() {
  const std::string_view header = bytes_at(0, kFileHeaderSize);
  if (header.size() < kFileHeaderSize) return false;
  if (has_file_header(header, kJournalMagic, static_cast<std::uint64_t>(run_), disk_.full_path(path_))) {
    offset_ = kFileHeaderSize;
    return true;
  }
  // Zeros are what a first write looks like before it has reached the disk.
  if (header.find_first_not_of('\0') != std::string_view::npos) report("the journal's header is damaged");
  offset_ = kFileHeaderSize;
  if (frame_at(offset_).kind == Frame::Kind::whole || pass_bad_frame()) return true;
  offset_ = 0;
  return false;
}

// A write that is not yet synced may show with holes, on another host or after a crash. So bad bytes are
// damage only if a sync mark follows them, and they are still bad once that has been seen.
bool JournalReader::pass_bad_frame() {
  std::optional<std::uint64_t> next_whole;
  for (std::uint64_t place = offset_ + 1;;) {
    if (bytes_at(place, kFrameHeadSize).size() < kFrameHeadSize) return false;
    const Frame frame = frame_at(place);
    if (frame.kind != Frame::Kind::whole) {
      ++place;
      continue;
    }
    if (!next_whole) next_whole = place;
    if (frame.payload.empty()) break;
    place += kFrameHeadSize + frame.payload.size();
  }
  window_.clear();
  window_at_end_ = false;
  if (frame_at(offset_).kind != Frame::Kind::whole) {
    report(fmt::format("bytes {} to {} are damaged and were skipped", offset_, *next_whole - 1));
    offset_ = *next_whole;
  }
  return true;
}

void JournalReader::report(std::string problem) {
  report_damage(damage_, disk_.full_path(path_), std::move(problem),
                "nothing needs repair: the rest is kept, and a task whose record was lost runs again");
}

}  // namespace packrun::store
