#include "packrun/schedule/needs_cache.h"

namespace packrun {

void NeedsCache::add(const Span& span) {
  if (catalog_->workflow().step(span.step).item_needs.empty()) return;
  places_.cover(span);
  const auto key_of = [](const auto& amount) -> std::int64_t { return amount ? amount->count() : -1; };
  for (TaskId task{span.step, span.begin}; task.index < span.end; ++task.index) {
    places_[task] = kUncached;
    if (distinct_.size() == kUncached) continue;
    const Needs needs = catalog_->needs(task);
    const auto [entry, is_new] = index_.try_emplace(
        {needs.cpus, needs.gpus, key_of(needs.memory), key_of(needs.memory_hint), key_of(needs.max_memory),
         key_of(needs.gpu_memory), key_of(needs.time), key_of(needs.timeout)},
        static_cast<std::uint16_t>(distinct_.size()));
    if (is_new) distinct_.push_back(needs);
    places_[task] = entry->second;
  }
}

Needs NeedsCache::operator[](TaskId task) const {
  const bool alike = catalog_->workflow().step(task.step).item_needs.empty();
  return alike || places_[task] == kUncached ? catalog_->needs(task) : distinct_[places_[task]];
}

}  // namespace packrun
