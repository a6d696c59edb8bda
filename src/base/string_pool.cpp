#include "packrun/base/string_pool.h"

#include <algorithm>
#include <bit>

#include "packrun/base/hash.h"

namespace packrun {

std::size_t StringPool::position(std::string_view name) const {
  const std::size_t mask = table_.size() - 1;
  std::size_t place = hash_text(name) & mask;
  while (table_[place] != 0 && (*this)[table_[place] - 1] != name) place = (place + 1) & mask;
  return place;
}

void StringPool::reserve(std::size_t count) {
  const std::size_t places = std::bit_ceil(std::max<std::size_t>(count * 2, 16));
  if (places <= table_.size()) return;
  ends_.reserve(places / 2);
  table_.assign(places, 0);
  for (std::uint32_t number = 0; number < size(); ++number) {
    std::size_t place = hash_text((*this)[number]) & (places - 1);
    while (table_[place] != 0) place = (place + 1) & (places - 1);
    table_[place] = number + 1;
  }
}

std::pair<std::uint32_t, bool> StringPool::add(std::string_view name) {
  reserve(ends_.size() + 1);
  std::uint32_t& entry = table_[position(name)];
  if (entry != 0) return {entry - 1, false};
  text_ += name;
  ends_.push_back(text_.size());
  entry = size();
  return {entry - 1, true};
}

std::optional<std::uint32_t> StringPool::find(std::string_view name) const {
  const std::uint32_t entry = table_.empty() ? 0 : table_[position(name)];
  return entry == 0 ? std::nullopt : std::optional(entry - 1);
}

}  // namespace packrun
