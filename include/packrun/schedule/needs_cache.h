#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "packrun/schedule/catalog.h"

namespace packrun {

/// Catalog::needs, without parsing an item's values again each time that its task is looked at.
class NeedsCache {
 public:
  explicit NeedsCache(const Catalog& catalog) : catalog_(&catalog) {}

  /// Reads what the tasks ask for. Throws as Catalog::needs does.
  void add(const Span& span);
  Needs operator[](TaskId task) const;

 private:
  /// Where tasks differ in more ways than this, the rest are parsed when asked for.
  static constexpr std::uint16_t kUncached = UINT16_MAX;

  const Catalog* catalog_;
  PerTask<std::uint16_t> places_;  // Only for steps whose tasks differ.
  std::vector<Needs> distinct_;
  std::map<std::array<std::int64_t, 8>, std::uint16_t> index_;
};

}  // namespace packrun
