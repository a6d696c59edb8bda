#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "packrun/base/environment.h"

namespace packrun::workflow {

/// The items of one set, in order. Compact, since a set may hold ten million.
class Items {
 public:
  static constexpr std::uint32_t kNoParent = std::numeric_limits<std::uint32_t>::max();

  /// `variables` go by full name (`subject_path`), and do not include `$subject` itself. An id
  /// may be added twice: whoever reads a source checks for that.
  void add(std::string_view id, const Variables& variables = {}, std::uint32_t parent = kNoParent);

  std::uint32_t size() const { return static_cast<std::uint32_t>(id_ends_.size()); }
  /// The full id: `sub-01/ses-a` in a set with `per`. Valid until the next add().
  std::string_view id(std::uint32_t item) const;
  /// The item of the `per` set that this one belongs to.
  std::uint32_t parent(std::uint32_t item) const;
  /// Appends the item's variables, apart from its id.
  void append_variables(std::uint32_t item, Variables& out) const;
  /// Every variable, apart from the id, that some item has.
  const std::vector<std::string>& variable_names() const { return variable_names_; }

 private:
  std::string ids_;
  std::vector<std::uint64_t> id_ends_;
  std::vector<std::uint32_t> parents_;  // Empty while no item has one.
  std::vector<std::string> variable_names_;
  std::string values_;
  std::vector<std::uint64_t> value_ends_;  // Empty while no item has a variable.
};

/// Visits the non-blank lines of a decoded list, trimmed, and without the quotes and trailing separators
/// that a spreadsheet adds to a column.
void for_each_listed(std::string_view text,
                     const std::function<void(std::string_view, std::uint32_t line)>& visit);

}  // namespace packrun::workflow
