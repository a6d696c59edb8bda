#pragma once

#include <bit>
#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>
#include "packrun/base/fields.h"

// The binary encoding of messages and journal records, for any type that fields.h describes. Numbers are
// varints, zigzag-encoded if signed, since most are small. A library such as cereal is not used, because
// docs/state-format.md fixes the bytes for good and a damaged length must not be allocated.
namespace packrun {

/// A vector, set or map.
template <class T>
concept StandardContainer = requires {
  typename T::allocator_type;
};

/// Appends the encoding of values to a string.
class Encoder {
 public:
  explicit Encoder(std::string& out) : out_(out) {}

  template <class... Values>
  void operator()(const Values&... values) {
    (put(values), ...);
  }

  /// Puts the fields after their length in bytes.
  template <class... Fields>
  void record(const Fields&... fields) {
    const std::size_t start = out_.size();
    out_.push_back('\0');
    (put(fields), ...);
    const std::size_t length = out_.size() - start - 1;
    if (length < 0x80) {
      out_[start] = static_cast<char>(length);
      return;
    }
    std::string prefix;
    Encoder{prefix}(length);
    out_.replace(start, 1, prefix);
  }

 private:
  template <class T>
  void put(const T& value) {
    if constexpr (std::is_enum_v<T>) {
      put(static_cast<std::underlying_type_t<T>>(value));
    } else if constexpr (std::is_unsigned_v<T>) {
      std::uint64_t rest = value;
      for (; rest >= 0x80; rest >>= 7U) out_.push_back(static_cast<char>(rest | 0x80U));
      out_.push_back(static_cast<char>(rest));
    } else if constexpr (std::is_integral_v<T>) {
      const auto doubled = static_cast<std::uint64_t>(value) << 1U;
      put(value < 0 ? ~doubled : doubled);
    } else if constexpr (StandardContainer<T>) {
      put(value.size());
      for (const auto& element : value) put(element);
    } else if constexpr (!std::is_empty_v<T>) {
      // One serialize() serves both directions, so it cannot be const.
      const_cast<T&>(value).serialize(*this);
    }
  }
  void put(double value) { put(std::bit_cast<std::uint64_t>(value)); }
  void put(std::string_view text) {
    put(text.size());
    out_ += text;
  }
  void put(const std::string& text) { put(std::string_view(text)); }
  template <class Rep, class Period>
  void put(const std::chrono::duration<Rep, Period>& duration) {
    put(duration.count());
  }
  template <class Clock, class Unit>
  void put(const std::chrono::time_point<Clock, Unit>& time) {
    put(time.time_since_epoch());
  }
  template <class A, class B>
  void put(const std::pair<A, B>& pair) {
    (*this)(pair.first, pair.second);
  }
  template <class T>
  void put(const std::optional<T>& value) {
    put(value.has_value());
    if (value) put(*value);
  }
  template <class... Cases>
  void put(const std::variant<Cases...>& value) {
    put(value.index());
    std::visit(*this, value);
  }

  std::string& out_;
};

/// In state format 1 a PACKRUN_RECORD has no length, and ends at kSinceFormat2.
enum class RecordLayout : std::uint8_t { format1, sized };

/// Reads encoded values, never past the end of its input. After malformed input, all are zero or empty.
class Decoder {
 public:
  explicit Decoder(std::string_view in, RecordLayout layout = RecordLayout::sized)
      : next_(in.data()), end_(in.data() + in.size()), layout_(layout) {}

  template <class... Values>
  void operator()(Values&... values) {
    (get(values), ...);
  }

  template <class... Fields>
  void record(Fields&... fields) {
    if (layout_ == RecordLayout::format1) {
      (void)((!std::is_same_v<Fields, const SinceFormat2> && (get(fields), true)) && ...);
      return;
    }
    const std::size_t length = count();
    const char* const outer_end = std::exchange(end_, next_ + length);
    (void)((next_ != end_ && (get(fields), true)) && ...);
    next_ = malformed_ ? outer_end : end_;
    end_ = outer_end;
  }

  bool is_malformed() const { return malformed_; }  /// Whether the input held just what was asked for.
  bool complete() const { return !malformed_ && next_ == end_; }

 private:
  std::uint64_t fail() {
    malformed_ = true;
    next_ = end_;
    return 0;
  }
  std::uint64_t number() {
    std::uint64_t value = 0;
    for (unsigned shift = 0; next_ != end_ && shift < 64; shift += 7) {
      const std::uint64_t byte = static_cast<unsigned char>(*next_++);
      value |= (byte & 0x7FU) << shift;
      if (byte < 0x80) return value;
    }
    return fail();
  }
  /// Reads a length. Each element takes at least a byte, so a length beyond the input is malformed.
  std::size_t count() {
    const std::uint64_t value = number();
    return value <= static_cast<std::uint64_t>(end_ - next_) ? value : fail();
  }

  template <class T>
  void get(T& value) {
    if constexpr (std::is_enum_v<T>) {
      std::underlying_type_t<T> plain{};
      get(plain);
      value = static_cast<T>(plain);
    } else if constexpr (std::is_unsigned_v<T>) {
      value = static_cast<T>(number());
    } else if constexpr (std::is_integral_v<T>) {
      const std::uint64_t zigzag = number();
      value = static_cast<T>((zigzag & 1U) != 0 ? ~(zigzag >> 1U) : zigzag >> 1U);
    } else if constexpr (!std::is_empty_v<T>) {
      value.serialize(*this);
    }
  }
  void get(double& value) { value = std::bit_cast<double>(number()); }
  /// The view points into the input.
  void get(std::string_view& text) {
    const std::size_t length = count();
    text = {next_, length};
    next_ += length;
  }
  void get(std::string& text) { text = take<std::string_view>(); }
  template <class Rep, class Period>
  void get(std::chrono::duration<Rep, Period>& duration) {
    duration = std::chrono::duration<Rep, Period>(take<Rep>());
  }
  template <class Clock, class Unit>
  void get(std::chrono::time_point<Clock, Unit>& time) {
    time = std::chrono::time_point<Clock, Unit>(take<Unit>());
  }
  template <class A, class B>
  void get(std::pair<A, B>& pair) {
    (*this)(pair.first, pair.second);
  }
  template <class T>
  void get(std::optional<T>& value) {
    value.reset();
    if (number() != 0) value = take<T>();
  }
  template <class... Cases>
  void get(std::variant<Cases...>& value) {
    const std::uint64_t wanted = number();
    std::uint64_t index = 0;
    if (!((index++ == wanted && (get(value.template emplace<Cases>()), true)) || ...)) fail();
  }
  template <class T>
  void get(std::vector<T>& values) {
    values.clear();
    values.resize(count());
    for (T& value : values) get(value);
  }
  template <class T>
  void get(std::set<T>& values) {
    values.clear();
    for (std::size_t left = count(); left > 0; --left) values.insert(values.end(), take<T>());
  }
  template <class Key, class T, class Less>
  void get(std::map<Key, T, Less>& values) {
    values.clear();
    for (std::size_t left = count(); left > 0; --left) values.insert(values.end(), take<std::pair<Key, T>>());
  }
  template <class T>
  T take() {
    T value{};
    get(value);
    return value;
  }

  const char* next_;
  const char* end_;
  RecordLayout layout_;
  bool malformed_ = false;
};

template <class T>
std::string encode(const T& value) {
  std::string bytes;
  Encoder{bytes}(value);
  return bytes;
}

/// Returns nothing unless `bytes` are exactly one T.
template <class T>
std::optional<T> decode(std::string_view bytes, RecordLayout layout = RecordLayout::sized) {
  T value{};
  Decoder decoder(bytes, layout);
  decoder(value);
  if (!decoder.complete()) return std::nullopt;
  return value;
}

}  // namespace packrun
