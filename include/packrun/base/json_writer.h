#pragma once

#include <concepts>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "packrun/base/units.h"

namespace packrun {

/// For a field that is null where the text is empty.
inline std::optional<std::string_view> unless_empty(std::string_view text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

/// Writes JSON as a stream, since a tree of a million tasks would take seconds and gigabytes.
/// Sizes are written in bytes, durations in seconds, and times in seconds since 1970. The result never
/// holds `<`, so it can stand inside a page.
class JsonWriter {
 public:
  JsonWriter& begin_object() { return open('{'); }
  JsonWriter& end_object() { return close('}'); }
  JsonWriter& begin_array() { return open('['); }
  JsonWriter& end_array() { return close(']'); }
  /// `name` is written as it is, so it must need no escapes.
  JsonWriter& key(std::string_view name);

  JsonWriter& null() { return raw("null"); }
  JsonWriter& value(std::string_view text);
  JsonWriter& value(double number);
  JsonWriter& value(Bytes size) { return value(size.count()); }
  JsonWriter& value(Duration duration) { return value(to_seconds(duration)); }
  JsonWriter& value(WallTime time) { return value(time.time_since_epoch()); }

  template <std::integral Number>
  JsonWriter& value(Number number) {
    if constexpr (std::same_as<Number, bool>) {
      return raw(number ? "true" : "false");
    } else {
      return raw(std::to_string(number));
    }
  }

  template <class Value>
  JsonWriter& value(const std::optional<Value>& maybe) {
    return maybe ? value(*maybe) : null();
  }

  template <class Value>
  JsonWriter& value(const std::vector<Value>& values) {
    begin_array();
    for (const auto& each : values) value(each);
    return end_array();
  }

  template <class Value>
  JsonWriter& field(std::string_view name, const Value& content) {
    return key(name).value(content);
  }

  /// A field that is an array. `write(element)` writes one value for each element.
  template <class Range, class Write>
  JsonWriter& array(std::string_view name, const Range& elements, Write write) {
    key(name).begin_array();
    for (const auto& element : elements) write(element);
    return end_array();
  }

  /// A field that is an array of objects. `write(element)` writes the fields of each.
  template <class Range, class Write>
  JsonWriter& objects(std::string_view name, const Range& elements, Write write) {
    return array(name, elements, [&](const auto& element) {
      begin_object();
      write(element);
      end_object();
    });
  }

  /// With at most this many decimals: `1.5`.
  JsonWriter& rounded(double number, int decimals);
  JsonWriter& rounded(const std::vector<double>& numbers, int decimals);
  /// With exactly this many decimals: `1.500`.
  JsonWriter& fixed(double number, int decimals);
  /// A value that is JSON already.
  JsonWriter& raw(std::string_view json);

  /// Returns what was written since the last call.
  std::string take() { return std::exchange(text_, {}); }
  std::size_t size() const { return text_.size(); }

 private:
  JsonWriter& open(char bracket);
  JsonWriter& close(char bracket);

  std::string text_;
  bool needs_comma_ = false;
};

}  // namespace packrun
