#include "node/keeper/memory/mapping_meter.h"

#include <algorithm>

#include "node/os/procfs.h"
#include "packrun/base/ranges.h"

namespace packrun::node {
namespace {

/// What the process has had from storage, less what it asked for with read().
Bytes read_through_mappings(pid_t pid) {
  ProcFile file(pid, "io");
  const std::string_view io = file.read().value_or("");
  return Bytes{number_field(io, "read_bytes:").value_or(0) - number_field(io, "rchar:").value_or(0)};
}

}  // namespace

void MappingMeter::add(pid_t pid, const std::vector<FileUse>& ranges, Mappings& mappings) {
  constexpr Bytes kLarge = mib(16);
  std::map<std::string, Bytes> sizes;
  for (const FileUse& range : ranges) {
    // These are devices and shared memory, which are not in the page cache.
    if (!range.is_deleted && !range.path.starts_with("/dev/")) sizes[range.path] += range.mapped;
  }
  std::vector<MappedFile> files;
  Bytes total;
  for (const auto& [path, size] : sizes) {
    if (size < kLarge) continue;
    files.push_back({path, size});
    total += size;
  }
  if (files.empty()) return;

  const Bytes read = read_through_mappings(pid);
  const auto [entry, is_new] = processes_.try_emplace(pid);
  ProcessMappings& known = entry->second;
  // A process that has read much more than it maps may be going through one file after another.
  if (known.files != files)
    known = {files, is_new && read > Bytes{} && read < total.scaled(1.2) ? Bytes{} : read};
  mappings.read += std::max(Bytes{}, read - known.read_before);
  for (const MappedFile& file : files) {
    if (find_by(mappings.files, file.path, &MappedFile::path) == nullptr) mappings.files.push_back(file);
  }
}

}  // namespace packrun::node
