#include "scheduler/sizing/declared_resources_cache.h"

namespace packrun::scheduler {

void DeclaredResourcesCache::add(const graph::TaskRange& range) {
  if (catalog_->workflow().step(range.step).item_resources.empty()) return;
  places_.cover(range);
  const auto key_of = [](const auto& amount) -> std::int64_t { return amount ? amount->count() : -1; };
  for (const TaskId task : range) {
    places_[task] = kUncached;
    if (distinct_.size() == kUncached) continue;
    const workflow::DeclaredResources declared = catalog_->declared_resources(task);
    const auto [entry, is_new] =
        index_.try_emplace({declared.cpus, declared.gpus, key_of(declared.memory),
                            key_of(declared.memory_hint), key_of(declared.max_memory),
                            key_of(declared.gpu_memory), key_of(declared.time), key_of(declared.timeout)},
                           static_cast<std::uint16_t>(distinct_.size()));
    if (is_new) distinct_.push_back(declared);
    places_[task] = entry->second;
  }
}

workflow::DeclaredResources DeclaredResourcesCache::operator[](TaskId task) const {
  const bool alike = catalog_->workflow().step(task.step).item_resources.empty();
  return alike || places_[task] == kUncached ? catalog_->declared_resources(task) : distinct_[places_[task]];
}

}  // namespace packrun::scheduler
