#include "packrun/workflow/items.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace packrun {
namespace {

/// Comes before each value in Items::values_.
struct ValueHeader {
  std::uint32_t name;
  std::uint32_t length;
};

std::string_view piece(std::string_view text, const std::vector<std::uint64_t>& ends, std::uint32_t index) {
  const std::uint64_t begin = index == 0 ? 0 : ends[index - 1];
  return text.substr(begin, ends[index] - begin);
}

}  // namespace

void Items::add(std::string_view id, const Variables& variables, std::uint32_t parent) {
  if (parent != kNoParent) {
    parents_.resize(size(), kNoParent);
    parents_.push_back(parent);
  }
  if (!variables.empty()) {
    value_ends_.resize(size(), values_.size());
    for (const auto& [name, value] : variables) {
      auto known = std::find(variable_names_.begin(), variable_names_.end(), name);
      if (known == variable_names_.end()) known = variable_names_.insert(known, name);
      const ValueHeader header{static_cast<std::uint32_t>(known - variable_names_.begin()),
                               static_cast<std::uint32_t>(value.size())};
      std::array<char, sizeof header> bytes{};
      std::memcpy(bytes.data(), &header, sizeof header);
      values_.append(bytes.data(), bytes.size()).append(value);
    }
    value_ends_.push_back(values_.size());
  }
  ids_ += id;
  id_ends_.push_back(ids_.size());
}

std::string_view Items::id(std::uint32_t item) const { return piece(ids_, id_ends_, item); }

std::uint32_t Items::parent(std::uint32_t item) const {
  return item < parents_.size() ? parents_[item] : kNoParent;
}

void Items::append_variables(std::uint32_t item, Variables& out) const {
  if (item >= value_ends_.size()) return;
  for (std::string_view rest = piece(values_, value_ends_, item); !rest.empty();) {
    ValueHeader header{};
    std::memcpy(&header, rest.data(), sizeof header);
    out.emplace_back(variable_names_[header.name], rest.substr(sizeof header, header.length));
    rest.remove_prefix(sizeof header + header.length);
  }
}

}  // namespace packrun
