#include "packrun/schedule/guard.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <tuple>

namespace packrun::guard {
namespace {

using namespace std::chrono_literals;

/// Covers the growth between two samples, and while a busy machine keeps the guard waiting.
Bytes reaction_margin(Bytes limit) {
  return std::min(std::clamp(limit / 32, mib(16), mib(128) + limit / 256), limit / 6);
}

/// Covers the rank, its launcher and its keepers.
Bytes own_share(Bytes limit) {
  return std::min(std::clamp(limit / 32, mib(32), mib(192) + limit / 512), limit / 3);
}

Bytes stray(const Picture& node) { return std::max(Bytes{}, node.other - reserve(node.limit)); }

bool over_budget(const Holder& holder) { return holder.used > holder.budget; }

}  // namespace

Bytes reserve(Bytes limit) { return reaction_margin(limit) + own_share(limit); }

Bytes level(Bytes limit) { return limit - reaction_margin(limit); }

Duration sampling_interval(Bytes headroom, int cpus) {
  // One process was measured at 7G a second with huge pages. Many are held back by memory bandwidth.
  const Bytes each_second = gib(std::clamp<std::int64_t>(std::int64_t{8} * cpus, 8, 64));
  return std::clamp<Duration>(from_seconds(headroom / each_second), 1ms, 1s);
}

Bytes used(const Picture& node) {
  Bytes total = node.other;
  for (const Holder& holder : node.holders) total += holder.used;
  return total;
}

Bytes excess(const Picture& node) {
  Bytes total = stray(node);
  for (const Holder& holder : node.holders) total += std::max(Bytes{}, holder.used - holder.budget);
  return total;
}

bool has_room(const Picture& node, SlotId slot, Bytes budget) {
  Bytes counted = stray(node) + budget;
  bool empty = true;
  for (const Holder& holder : node.holders) {
    if (holder.slot == slot) continue;
    counted += std::max(holder.budget, holder.used);
    empty = false;
  }
  return empty || counted <= node.limit - reserve(node.limit);
}

std::vector<Victim> choose_victims(const Picture& node) {
  Bytes to_free = node.other - level(node.limit);
  for (const Holder& holder : node.holders) {
    if (!holder.leaving) to_free += holder.used;
  }
  if (to_free <= Bytes{}) return {};

  std::vector<Holder> chosen;
  for (const Holder& holder : node.holders) {
    if (!holder.leaving && holder.used > Bytes{}) chosen.push_back(holder);
  }
  std::sort(chosen.begin(), chosen.end(), [](const Holder& a, const Holder& b) {
    return std::tuple(!over_budget(a), a.work, b.used, a.slot) <
           std::tuple(!over_budget(b), b.work, a.used, b.slot);
  });
  std::size_t count = 0;
  while (count < chosen.size() && to_free > Bytes{}) to_free -= chosen[count++].used;

  std::vector<Victim> victims;
  const bool alone = node.holders.size() == 1;
  while (count > 0) {
    const Holder& holder = chosen[--count];
    // A later, larger choice may have made this one needless.
    if (to_free + holder.used <= Bytes{}) {
      to_free += holder.used;
      continue;
    }
    const Ending ending = alone || over_budget(holder) ? Ending::memory_stop : Ending::crowded_out;
    victims.push_back({.slot = holder.slot, .ending = ending, .alone = alone});
  }
  std::reverse(victims.begin(), victims.end());
  return victims;
}

}  // namespace packrun::guard
