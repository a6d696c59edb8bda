#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "packrun/graph/task_catalog.h"

namespace packrun::scheduler {

/// TaskCatalog::declared_resources(), without parsing an item's values again each time that its task is
/// looked at.
class DeclaredResourcesCache {
 public:
  explicit DeclaredResourcesCache(const graph::TaskCatalog& catalog) : catalog_(&catalog) {}

  /// Reads what the tasks ask for. Throws as TaskCatalog::declared_resources() does.
  void add(const graph::TaskRange& range);
  workflow::DeclaredResources operator[](TaskId task) const;

 private:
  /// Where tasks differ in more ways than this, the rest are parsed when asked for.
  static constexpr std::uint16_t kUncached = UINT16_MAX;

  const graph::TaskCatalog* catalog_;
  graph::PerTask<std::uint16_t> places_;  // Only for steps whose tasks differ.
  std::vector<workflow::DeclaredResources> distinct_;
  std::map<std::array<std::int64_t, 8>, std::uint16_t> index_;
};

}  // namespace packrun::scheduler
