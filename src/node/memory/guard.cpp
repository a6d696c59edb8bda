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

Bytes extra_margin(const MemorySnapshot& node) {
  if (node.slots.size() != 1) return node.slots.empty() ? Bytes{} : node.extra_margin;
  const Bytes spare = node.limit - protocol::memory_reserve(node.limit) - node.slots.front().budget;
  return std::clamp(spare, Bytes{}, node.extra_margin);
}

/// One process was measured at 7G a second with huge pages. Many are held back by memory bandwidth.
Bytes growth_each_second(int cpus) { return gib(std::clamp<std::int64_t>(std::int64_t{8} * cpus, 8, 64)); }

}  // namespace

Bytes kill_threshold(Bytes limit) { return limit - protocol::reaction_margin(limit); }

Bytes kill_threshold(const MemorySnapshot& node) { return kill_threshold(node.limit) - extra_margin(node); }

Bytes growth_within(Duration time, int cpus) { return growth_each_second(cpus).scaled(to_seconds(time)); }

bool may_look_again(const FileLooks& looks) {
  const bool is_overdue = looks.shmem_has_changed && looks.since_last >= 500ms;
  return looks.cost <= 200ms + looks.age / (looks.has_found || is_overdue ? 5 : 100);
}

Duration sampling_interval(Bytes headroom, int cpus) {
  return std::clamp<Duration>(from_seconds(headroom / growth_each_second(cpus)), 1ms, 1s);
}

Bytes widened_margin(Bytes limit, Bytes extra) {
  return std::min(std::max(extra * 3, protocol::reaction_margin(limit) * 2), limit / 4);
}

Victim as_victim(const MemorySnapshot& node, const SlotMemory& entry) {
  const bool is_only_task = node.slots.size() == 1;
  // Some of what no process holds is the task's own, such as its page tables.
  if (is_only_task && unowned_excess(node) > node.limit / 16)
    return {.slot = entry.slot, .ending = protocol::Ending::crowded_out, .blames_node = true};
  const bool alone = is_only_task && extra_margin(node) == Bytes{};
  return {entry.slot,
          alone || over_budget(entry) ? protocol::Ending::memory_stop : protocol::Ending::crowded_out, alone};
}

Bytes used(const MemorySnapshot& node) {
  Bytes total = node.unowned;
  for (const SlotMemory& entry : node.slots) total += entry.used;
  return total;
}

Bytes excess(const MemorySnapshot& node) {
  Bytes total = unowned_excess(node) + extra_margin(node) + node.hot_files;
  for (const SlotMemory& entry : node.slots) total += std::max(Bytes{}, entry.used - entry.budget);
  return total;
}

bool has_room(const MemorySnapshot& node, SlotId slot, Bytes budget) {
  Bytes counted = unowned_excess(node) + node.extra_margin + node.hot_files + budget;
  bool empty = true;
  for (const SlotMemory& entry : node.slots) {
    if (entry.slot == slot) continue;
    counted += std::max(entry.budget, entry.used);
    empty = false;
  }
  // What reserves nothing only looks at the node.
  return empty || budget == Bytes{} || counted <= node.limit - protocol::memory_reserve(node.limit);
}

std::vector<Victim> choose_victims(const MemorySnapshot& node) {
  Bytes to_free = node.unowned - kill_threshold(node);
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
  while (count > 0) {
    const SlotMemory& entry = chosen[--count];
    // A later, larger choice may have made this one needless.
    if (to_free + entry.used <= Bytes{}) {
      to_free += entry.used;
      continue;
    }
    victims.push_back(as_victim(node, entry));
  }
  std::ranges::reverse(victims);
  return victims;
}

}  // namespace packrun::node::guard
