#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace packrun {

/// Interns strings, and numbers them from 0 in the order added. Each costs its text and about 16 bytes.
class StringPool {
 public:
  /// The string's number, and whether it is new.
  std::pair<std::uint32_t, bool> add(std::string_view name);
  std::optional<std::uint32_t> find(std::string_view name) const;
  /// The view is valid until the next add().
  std::string_view operator[](std::uint32_t number) const {
    const std::uint64_t begin = number == 0 ? 0 : ends_[number - 1];
    return std::string_view(text_).substr(begin, ends_[number] - begin);
  }
  std::uint32_t size() const { return static_cast<std::uint32_t>(ends_.size()); }
  void reserve(std::size_t count);

 private:
  std::size_t position(std::string_view name) const;

  std::string text_;
  std::vector<std::uint64_t> ends_;
  std::vector<std::uint32_t> table_;  // Open addressing; a number plus one, or 0 for an empty place.
};

}  // namespace packrun
