#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "packrun/workflow/workflow.h"
#include "workflow/chunks.h"
#include "workflow/entries.h"

namespace packrun::workflow {

enum class SourceKind { glob, table, list, range, lines, bids, chunks };

/// The keys `include` and `include_file`, or the two for `exclude`.
struct Selection {
  bool given = false;
  std::uint32_t line = 0;
  std::vector<std::string> names;
  std::vector<std::string> files;
};

/// One key of `where`.
struct Condition {
  std::string column;  ///< As column_key() spells it.
  std::vector<std::string> values;
  std::uint32_t line = 0;
};

/// All of an `[items.NAME]` table but `per` and `after`. Nothing if it has errors.
std::optional<ItemSource> parse_source(const Entries& entries);

/// The variables that packrun itself gives the set's items, `$NAME` first.
std::vector<std::string> built_in_variables(const ItemSet& set);

}  // namespace packrun::workflow

namespace packrun::workflow {

/// An `[items.NAME]` table, with its values not yet expanded.
struct ItemSource {
  SourceKind kind = SourceKind::list;
  std::string key;  ///< The kind's key in the file.
  std::uint32_t line = 0;
  std::string text;  ///< The pattern, range or path; for chunks, the file if there is one.
  std::vector<std::string> list;
  std::string id_column;
  bool sessions = false;
  bool participants = true;
  Grid grid;
  std::string dataset;
  Selection include;
  Selection exclude;
  std::vector<Condition> where;

  /// Every value in which variables are expanded.
  std::vector<std::string> expanded_texts() const;
  bool has_columns() const { return kind == SourceKind::table || (kind == SourceKind::bids && participants); }
};

}  // namespace packrun::workflow
