#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "packrun/base/error.h"
#include "packrun/base/reporter.h"

namespace packrun::workflow {

/// A table as someone saved it, reduced to its named columns and its rows.
class Table {
 public:
  /// `text` is decoded. `id` names the id column; if empty it is `participant_id`, else the first.
  /// Throws UserError with every row that cannot be read for certain.
  Table(std::string_view text, const std::string& file, const std::string& id, Diagnostics& warnings);

  /// The columns' names, as column_key() spells them.
  const std::vector<std::string>& columns() const { return columns_; }
  std::size_t rows() const { return lines_.size(); }
  std::uint32_t line(std::size_t row) const { return lines_[row]; }
  std::string_view cell(std::size_t row, std::size_t column) const;
  std::string_view id(std::size_t row) const { return cell(row, id_column_); }

 private:
  std::vector<std::string> columns_;
  std::size_t id_column_ = 0;
  std::vector<std::uint32_t> lines_;
  std::string cells_;
  std::vector<std::uint32_t> cell_ends_;
};

/// A heading as part of a variable's name: lower case, with `_` for other characters.
std::string column_key(std::string_view heading);

struct TableLayout {
  char separator = '\t';
  std::size_t title_rows = 0;  ///< The number of rows above the header.
};

/// Finds the separator and the header, which is the row that names the column `id_key` if one does. Reports
/// what it had to guess.
TableLayout find_layout(std::string_view text, const std::string& file, const std::string& id_key,
                        Reporter& report);

}  // namespace packrun::workflow
