#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "workflow/source.h"
#include "workflow/source_values.h"
#include "workflow/table.h"

namespace packrun::workflow {

/// An item as its source gives it, before any filter.
struct Candidate {
  std::string_view id;  ///< Without its parent's.
  const Variables& variables;
  std::uint32_t line = 0;  ///< In SourceReader::origin(), if that is a file of rows.
};

/// Reads one set's source, once or for each parent.
class SourceReader {
 public:
  using Visit = std::function<void(const Candidate&)>;

  SourceReader(const Workflow& workflow, const ItemSet& set, Diagnostics& warnings)
      : workflow_(workflow), set_(set), source_(*set.source), warnings_(warnings) {}

  /// May leave out rows that `where` would reject. Throws UserError.
  void read(const SourceValues& values, const Visit& visit);
  /// The path, pattern or range that was last read.
  const std::string& origin() const { return origin_; }

 private:
  void read_lines(const Visit& visit) const;
  void read_glob(const Visit& visit) const;
  void read_table(const SourceValues& values, const Visit& visit);
  void read_bids(const Visit& visit);
  void read_chunks(const SourceValues& values, const Visit& visit) const;
  const Table& load_table(const std::string& path);
  /// With no row, each is `n/a`.
  void set_columns(const Table& table, std::optional<std::size_t> row);
  std::vector<std::size_t> likely_rows(const Table& table, const SourceValues& values);

  const Workflow& workflow_;
  const ItemSet& set_;
  const ItemSource& source_;
  Diagnostics& warnings_;
  std::string origin_;

  // All parents may share one table, so the last is kept.
  std::string table_path_;
  std::optional<Table> table_;
  Variables columns_;  // Of the row in hand, less those that a built-in variable beats.
  std::vector<std::size_t> column_places_;
  std::multimap<std::string_view, std::size_t> rows_by_value_;
};

}  // namespace packrun::workflow
