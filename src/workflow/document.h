#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "packrun/base/hash.h"

namespace packrun::workflow {

/// A TOML value that remembers how it was written: its line, the order of its keys, and its digits.
struct Value {
  enum class Kind { string, number, boolean, date, array, table };

  Kind kind = Kind::table;
  std::string key;  ///< Within its table.
  std::uint32_t line = 0;
  std::string text;  ///< A string's content, or any other scalar as written: `0.10`.
  std::optional<std::int64_t> integer;
  std::vector<Value> children;

  bool is_scalar() const { return kind != Kind::array && kind != Kind::table; }
  const Value* find(std::string_view name) const;
};

/// `file` is for messages. Throws UserError.
Value parse_document(std::string_view text, const std::string& file);

/// Of the keys and values alone, so that comments and layout do not count.
Hash hash_value(const Value& value, Hash seed = 0);

}  // namespace packrun::workflow
