#include "node/sharing.h"

#include <fmt/core.h>

#include <algorithm>

#include "node/procfs.h"
#include "packrun/base/files.h"
#include "packrun/base/text.h"

namespace packrun::node {
namespace {

/// The process's share of each of its pages. Before Linux 5.3, mapped files cannot be left out.
std::optional<Bytes> proportional_size(pid_t pid) {
  auto text = read_file(fmt::format("/proc/{}/smaps_rollup", pid));
  if (text && number_field(*text, "Pss_Anon:")) {
    return size_field(*text, "Pss_Anon:") + size_field(*text, "Pss_Shmem:");
  }
  if (!text) text = read_file(fmt::format("/proc/{}/smaps", pid));
  if (!text || text->empty()) return std::nullopt;
  Bytes total;
  for (const auto line : split(*text, '\n')) total += size_field(line, "Pss:");
  return total;
}

}  // namespace

std::optional<Bytes> measure_overlap(const std::vector<pid_t>& pids) {
  Bytes overlap;
  for (const pid_t pid : pids) {
    ProcFile status(pid, "status");
    const auto resident = [&] {
      const std::string_view text = status.read().value_or("");
      return size_field(text, "RssAnon:") + size_field(text, "RssShmem:");
    };
    // What it allocates or frees meanwhile must not pass for shared.
    const Bytes before = resident();
    const auto share = proportional_size(pid);
    if (!share) return std::nullopt;
    overlap += std::max(Bytes{}, std::min(before, resident()) - *share);
  }
  return overlap;
}

}  // namespace packrun::node
