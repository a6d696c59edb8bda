#include "node/keeper/memory/mapping_meter.h"

#include <algorithm>

#include <utility>
#include "node/os/procfs.h"

namespace packrun::node {
namespace {

/// What the process and the children that it has reaped have had from storage, less what it asked for with
/// read().
Bytes read_through_mappings(pid_t pid) {
  ProcFile file(pid, "io");
  const std::string_view io = file.read().value_or("");
  return Bytes{number_field(io, "read_bytes:").value_or(0) - number_field(io, "rchar:").value_or(0)};
}

}  // namespace

void MappingMeter::add(pid_t pid, const std::vector<FileUse>& ranges) {
  constexpr Bytes kLarge = mib(16);
  std::map<std::string, Bytes> sizes;
  for (const FileUse& range : ranges) {
    // These are devices and shared memory, which are not in the page cache.
    if (!range.is_deleted && !range.path.starts_with("/dev/")) sizes[range.path] += range.mapped;
  }
  for (const auto& [path, size] : sizes) {
    if (size >= kLarge) sizes_[path] = std::max(sizes_[path], size);
  }
  read_ += std::max(Bytes{}, read_through_mappings(pid));
}

Mappings MappingMeter::take() {
  const Bytes read = std::exchange(read_, {});
  std::vector<MappedFile> files;
  Bytes total;
  for (const auto& [path, size] : std::exchange(sizes_, {})) {
    files.push_back({path, size});
    total += size;
  }
  if (files.empty()) return {};
  if (files != files_) {
    // An attempt that has read much more than it maps may be going through one file after another.
    read_before_ = files_.empty() && read < total.scaled(1.2) ? Bytes{} : read;
    files_ = files;
  }
  return {std::move(files), std::max(Bytes{}, read - read_before_)};
}

}  // namespace packrun::node
