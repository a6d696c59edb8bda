#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "packrun/base/cpu_cache.h"
#include "packrun/base/error.h"
#include "packrun/base/ids.h"

namespace packrun::scheduler {

/// Values by SlotId. It chooses the ids so that each has a place of its own in one array. With half a
/// million slots open, every pointer that a hash table follows is a cache miss.
template <class Value>
class SlotTable {
 public:
  /// Returns an id that was never used before. Other values may move.
  SlotId add(Value value) {
    if (4 * ++size_ > 3 * ids_.size()) grow();
    while (ids_[place(next_)] != kFree) ++next_;
    ids_[place(next_)] = next_;
    values_[place(next_)] = std::move(value);
    preload(values_[place(next_ + 2)]);
    return SlotId{next_++};
  }

  void erase(SlotId id) {
    at(id) = {};
    ids_[place(index_of(id))] = kFree;
    --size_;
  }

  void preload_place(SlotId id) const { preload(values_[place(index_of(id))]); }
  Value* find(SlotId id) { return has(id) ? &values_[place(index_of(id))] : nullptr; }
  Value& at(SlotId id) { return values_[checked_place(id)]; }
  const Value& at(SlotId id) const { return values_[checked_place(id)]; }

  std::vector<SlotId> ids() const {
    std::vector<SlotId> all;
    all.reserve(size_);
    for (const std::uint32_t id : ids_) {
      if (id != kFree) all.push_back(SlotId{id});
    }
    return all;
  }

 private:
  static constexpr std::uint32_t kFree = UINT32_MAX;

  std::size_t place(std::size_t id) const { return id & (ids_.size() - 1); }
  bool has(SlotId id) const { return ids_[place(index_of(id))] == index_of(id); }
  std::size_t checked_place(SlotId id) const {
    ensure(has(id), "only an open slot is looked up");
    return place(index_of(id));
  }

  // Ids that differ in their low bits still do so with one bit more.
  void grow() {
    const std::size_t old_size = ids_.size();
    ids_.resize(2 * old_size, kFree);
    values_.resize(2 * old_size);
    for (std::size_t from = 0; from < old_size; ++from) {
      if (ids_[from] == kFree || place(ids_[from]) == from) continue;
      std::swap(ids_[from], ids_[from + old_size]);
      std::swap(values_[from], values_[from + old_size]);
    }
  }

  std::vector<std::uint32_t> ids_{kFree};
  std::vector<Value> values_ = std::vector<Value>(1);
  std::size_t size_ = 0;
  std::uint32_t next_ = 0;
};

}  // namespace packrun::scheduler
