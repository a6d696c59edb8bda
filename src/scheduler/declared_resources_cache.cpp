#include "packrun/scheduler/declared_resources_cache.h"

namespace packrun::scheduler {

void DeclaredResourcesCache::add(const graph::TaskRange& span) {
  if (catalog_->workflow().step(span.step).item_resources.empty()) return;
  places_.cover(span);
  const auto key_of = [](const auto& amount) -> std::int64_t { return amount ? amount->count() : -1; };
  for (TaskId task{span.step, span.begin}; task.index < span.end; ++task.index) {
    places_[task] = kUncached;
    if (distinct_.size() == kUncached) continue;
    const workflow::DeclaredResources needs = catalog_->declared_resources(task);
    const auto [entry, is_new] = index_.try_emplace(
        {needs.cpus, needs.gpus, key_of(needs.memory), key_of(needs.memory_hint), key_of(needs.max_memory),
         key_of(needs.gpu_memory), key_of(needs.time), key_of(needs.timeout)},
        static_cast<std::uint16_t>(distinct_.size()));
    if (is_new) distinct_.push_back(needs);
    places_[task] = entry->second;
  }
}

workflow::DeclaredResources DeclaredResourcesCache::operator[](TaskId task) const {
  const bool alike = catalog_->workflow().step(task.step).item_resources.empty();
  return alike || places_[task] == kUncached ? catalog_->declared_resources(task) : distinct_[places_[task]];
}

}  // namespace packrun::scheduler
