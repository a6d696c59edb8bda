#include "node/memory/hot_files.h"

#include <algorithm>

namespace packrun::node {
namespace {

Bytes total_of(const std::map<std::string, Bytes>& files) {
  Bytes total;
  for (const auto& [path, size] : files) total += size;
  return total;
}

}  // namespace

std::optional<HotFiles::Thrashing> HotFiles::examine(std::vector<SlotMappings> slots, Bytes free,
                                                     Bytes memory) {
  // Fewer tasks would not help a file that does not fit beside even one.
  for (SlotMappings& slot : slots)
    std::erase_if(slot.mappings.files,
                  [&](const MappedFile& file) { return file.size + slot.used > memory; });
  std::erase_if(slots, [](const SlotMappings& slot) { return slot.mappings.files.empty(); });
  std::ranges::sort(slots, std::greater{}, &SlotMappings::work);

  std::map<std::string, Bytes> files;
  std::map<std::string, int> users;
  std::map<StepId, int> tasks;
  std::vector<Bytes> needed;  // By the oldest slot, the oldest two, and so on.
  Bytes read;
  for (const SlotMappings& slot : slots) {
    for (const auto& [path, size] : slot.mappings.files) {
      files[path] = std::max(files[path], size);
      ++users[path];
    }
    ++tasks[slot.step];
    read += slot.mappings.read;
    needed.push_back(total_of(files));
  }
  if (slots.empty() || needed.back() <= free || read < needed.back().scaled(1.25)) return std::nullopt;

  const auto largest = std::ranges::max_element(files, {}, [](const auto& file) { return file.second; });
  Thrashing found{.size = needed.back(), .largest = largest->first};
  for (const SlotMappings& slot : slots) {
    found.is_news = found.is_news || !steps_.contains(slot.step);
    steps_[slot.step] = {};
  }
  for (const SlotMappings& slot : slots) {
    StepFiles& step = steps_[slot.step];
    Bytes own;
    for (const auto& [path, size] : slot.mappings.files) {
      if (users[path] == 1 && tasks[slot.step] > 1) {
        own += size;
      } else {
        step.shared[path] = files[path];
      }
    }
    step.each = std::max(step.each, own);
  }

  std::size_t kept = slots.size();
  for (; kept > 1 && needed[kept - 1] > free; --kept) {
    free += slots[kept - 1].used;
    found.to_stop.push_back(slots[kept - 1].slot);
  }
  // Other tasks hold the memory, and will end in time.
  if (needed[kept - 1] > free) found.to_stop.clear();
  return found;
}

Bytes HotFiles::needed_by(const std::vector<StepId>& steps) const {
  std::map<std::string, Bytes> shared;
  Bytes own;
  for (const StepId id : steps) {
    const auto step = steps_.find(id);
    if (step == steps_.end()) continue;
    shared.insert(step->second.shared.begin(), step->second.shared.end());
    own += step->second.each;
  }
  return total_of(shared) + own;
}

}  // namespace packrun::node
