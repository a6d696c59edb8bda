#include "node/memory/oom_suspects.h"

#include <algorithm>

namespace packrun::node {

OomSuspects find_oom_suspects(const std::vector<SlotExits>& slots, std::int64_t kills) {
  // Half allows for a survivor that was smaller at the moment of the kill.
  Bytes least;
  for (const SlotExits& each : slots) least = std::max(least, each.exits.survivor / 2);

  std::vector<SlotId> killed, possible, unlikely;
  for (const auto& [slot, exits, growth] : slots) {
    const auto is_large = [&, &growth = growth](std::optional<Bytes> size) {
      return size && *size + growth >= least;
    };
    if (is_large(exits.killed)) killed.push_back(slot);
    if (exits.killed || is_large(exits.gone)) possible.push_back(slot);
    if (exits.gone) unlikely.push_back(slot);
  }
  if (std::ssize(killed) >= kills) return {killed, std::ssize(killed) == kills};
  if (possible.empty()) return {unlikely, false};
  return {possible, possible.size() == 1};
}

}  // namespace packrun::node
