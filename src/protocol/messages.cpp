#include "packrun/protocol/messages.h"

#include <algorithm>

#include "packrun/base/files.h"

namespace packrun::protocol {

std::string log_path(std::string_view step, std::string_view item) {
  std::string path = "logs/" + safe_file_name(step);
  if (!item.empty()) path += "/" + safe_file_name(item);
  return path + ".log";
}

void refresh(PathRefresher& refresher, const std::vector<RemotePath>& paths) {
  for (const auto& [path, whole_tree] : paths)
    refresher.refresh(path, whole_tree ? PathRefresher::Depth::whole_tree : PathRefresher::Depth::path);
}

Bytes reaction_margin(Bytes limit) {
  return std::min(std::clamp(limit / 32, mib(16), mib(128) + limit / 256), limit / 6);
}

Bytes memory_reserve(Bytes limit) {
  // This share covers the rank, its launcher and its keepers.
  const Bytes own_share = std::min(std::clamp(limit / 32, mib(32), mib(192) + limit / 512), limit / 3);
  return reaction_margin(limit) + own_share;
}

}  // namespace packrun::protocol
