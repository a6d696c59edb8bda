#include "packrun/node/guard.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <tuple>

namespace packrun::node::guard {
namespace {

Bytes unowned_excess(const MemorySnapshot& node) {
  return std::max(Bytes{}, node.unowned - protocol::memory_reserve(node.limit));
}

bool over_budget(const SlotMemory& entry) { return entry.used > entry.budget; }

}  // namespace

Bytes kill_threshold(Bytes limit) { return limit - protocol::reaction_margin(limit); }

Duration sampling_interval(Bytes headroom, int cpus) {
  // One process was measured at 7G a second with huge pages. Many are held back by memory bandwidth.
  const Bytes each_second = gib(std::clamp<std::int64_t>(std::int64_t{8} * cpus, 8, 64));
  return std::clamp<Duration>(from_seconds(headroom / each_second), 1ms, 1s);
}

Bytes used(const MemorySnapshot& node) {
  Bytes total = node.unowned;
  for (const SlotMemory& entry : node.slots) total += entry.used;
  return total;
}

Bytes excess(const MemorySnapshot& node) {
  Bytes total = unowned_excess(node);
  for (const SlotMemory& entry : node.slots) total += std::max(Bytes{}, entry.used - entry.budget);
  return total;
}

bool has_room(const MemorySnapshot& node, SlotId slot, Bytes budget) {
  Bytes counted = unowned_excess(node) + budget;
  bool empty = true;
  for (const SlotMemory& entry : node.slots) {
    if (entry.slot == slot) continue;
    counted += std::max(entry.budget, entry.used);
    empty = false;
  }
  return empty || counted <= node.limit - protocol::memory_reserve(node.limit);
}

std::vector<Victim> choose_victims(const MemorySnapshot& node) {
  Bytes to_free = node.unowned - kill_threshold(node.limit);
  for (const SlotMemory& entry : node.slots) {
    if (!entry.dying) to_free += entry.used;
  }
  if (to_free <= Bytes{}) return {};

  std::vector<SlotMemory> chosen;
  for (const SlotMemory& entry : node.slots) {
    if (!entry.dying && entry.used > Bytes{}) chosen.push_back(entry);
  }
  std::ranges::sort(chosen, [](const SlotMemory& a, const SlotMemory& b) {
    return std::tuple(!over_budget(a), a.work, b.used, a.slot) <
           std::tuple(!over_budget(b), b.work, a.used, b.slot);
  });
  std::size_t count = 0;
  while (count < chosen.size() && to_free > Bytes{}) to_free -= chosen[count++].used;

  std::vector<Victim> victims;
  const bool alone = node.slots.size() == 1;
  while (count > 0) {
    const SlotMemory& entry = chosen[--count];
    // A later, larger choice may have made this one needless.
    if (to_free + entry.used <= Bytes{}) {
      to_free += entry.used;
      continue;
    }
    const protocol::Ending ending =
        alone || over_budget(entry) ? protocol::Ending::memory_stop : protocol::Ending::crowded_out;
    victims.push_back({.slot = entry.slot, .ending = ending, .alone = alone});
  }
  std::ranges::reverse(victims);
  return victims;
}

}  // namespace packrun::node::guard
