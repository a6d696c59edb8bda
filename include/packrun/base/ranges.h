#pragma once

#include <algorithm>
#include <iterator>
#include <optional>
#include <string_view>
#include <type_traits>
#include <vector>

// The range operations that C++20 lacks.
namespace packrun {

template <class Range, class Value>
requires(!std::is_convertible_v<Range, std::string_view>) bool contains(const Range& range,
                                                                        const Value& value) {
  return std::find(std::begin(range), std::end(range), value) != std::end(range);
}

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}
inline bool contains(std::string_view text, char c) { return text.find(c) != std::string_view::npos; }

/// The first element for which `key` gives `value`, or null.
template <class Range, class Value, class Key>
auto* find_by(Range& range, const Value& value, Key key) {
  const auto found = std::ranges::find(range, value, key);
  return found == std::end(range) ? nullptr : &*found;
}

/// A map's value for `key`, if it has one.
template <class Map, class Key>
std::optional<typename Map::mapped_type> value_at(const Map& map, const Key& key) {
  const auto found = map.find(key);
  return found == map.end() ? std::nullopt : std::optional(found->second);
}

/// The results of `function` for each element, in order. `function` may be a pointer to a member.
template <class Range, class Function>
auto transformed(Range&& range, Function function) {
  std::vector<std::decay_t<std::invoke_result_t<Function&, decltype(*std::begin(range))>>> results;
  results.reserve(std::size(range));
  std::ranges::transform(range, std::back_inserter(results), function);
  return results;
}

}  // namespace packrun
