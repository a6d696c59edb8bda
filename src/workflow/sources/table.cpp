#include "workflow/sources/table.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "packrun/base/environment.h"
#include "packrun/base/ranges.h"
#include "packrun/base/text.h"
#include "packrun/base/text_file.h"
#include "packrun/workflow/bounds.h"
#include "workflow/sources/csv.h"

namespace packrun::workflow {
namespace {

std::string_view separator_name(char separator) {
  return separator == '\t' ? "tab" : separator == ',' ? "comma" : "semicolon";
}

bool is_summary(std::string_view id) {
  const std::string word = lower(id.substr(0, id.find(':')));
  return word == "total" || word == "totals" || word == "grand total" || word == "sum" || word == "mean" ||
         word == "average";
}

/// Checks rows against their header.
class RowChecker {
 public:
  RowChecker(const CsvRow& header, std::size_t id_place, char separator, Reporter& report)
      : header_(header),
        width_(header.width()),
        id_place_(id_place),
        separator_(separator),
        report_(report) {}

  bool accepts(const CsvRow& row) {
    const std::size_t before = report_.errors();
    if (row.open_quote) {
      report_.error(row.line, "a cell opens a quote and does not close it",
                    R"(close it, or put the cell in quotes and write its own quote as "")");
    } else if (row.cells.size() < width_ || row.width() > width_) {
      report_ragged(row);
    } else if (row.cells[id_place_].empty()) {
      report_.error(row.line,
                    fmt::format("this row has no id in the column {}", excerpt(header_.cells[id_place_])),
                    "fill it in, or delete the row");
    } else if (row.cells[id_place_] == header_.cells[id_place_]) {
      report_.error(row.line, "the header is repeated here", "delete this line");
    } else {
      for (std::size_t place = 0; place < width_; ++place) check_cell(row, place);
    }
    return report_.errors() == before;
  }

 private:
  void report_ragged(const CsvRow& row) {
    const bool is_short = row.cells.size() < width_;
    const auto cells = static_cast<std::int64_t>(is_short ? row.cells.size() : row.width());
    const auto name = separator_name(separator_);
    report_.error(
        row.line,
        fmt::format("the row that starts with {} has {}, but the header on line {} has {}",
                    excerpt(row.cells.front()), count_of(cells, "cell"), header_.line, width_),
        is_short ? fmt::format("put a {} between all its cells, empty ones too, or delete the line", name)
                 : fmt::format("name every column, and put quotes round a cell that holds a {}", name));
  }

  void check_cell(const CsvRow& row, std::size_t place) {
    const std::string_view cell = row.cells[place];
    if (cell.size() > bounds::kTextLength) {
      report_.error(row.line, fmt::format("a cell is longer than the limit of {} bytes", bounds::kTextLength),
                    "look for a stray quote, or keep the text in a file and its path in the table");
    } else if (header_.cells[place].empty() && !cell.empty() && nameless_.insert(place).second) {
      report_.warn(row.line,
                   fmt::format("column {} has no name, so {} is left out", place + 1, excerpt(cell)),
                   "name the column, or delete it");
    } else if (holds_rows(cell)) {
      report_.warn(row.line,
                   fmt::format("the quoted cell {} seems to take in the rows below it", excerpt(cell)),
                   "look for a stray quote");
    }
  }

  bool holds_rows(std::string_view cell) const {
    return contains(cell, '\n') &&
           static_cast<std::size_t>(std::count(cell.begin(), cell.end(), separator_)) + 1 >= width_;
  }

  const CsvRow& header_;
  std::size_t width_;
  std::size_t id_place_;
  char separator_;
  Reporter& report_;
  std::set<std::size_t> nameless_;
};

/// The keys of the named columns, whose places go to `places`.
std::vector<std::string> read_header(const CsvRow& header, std::vector<std::size_t>& places,
                                     Reporter& report) {
  std::vector<std::string> keys;
  if (header.open_quote)
    report.error(header.line, "a heading opens a quote and does not close it", "close it");
  if (header.width() > bounds::kColumns) {
    report.error(header.line,
                 fmt::format("the table has more than the limit of {} columns", bounds::kColumns),
                 "save only the columns that the workflow needs");
  }
  for (std::size_t place = 0; place < header.width(); ++place) {
    if (header.cells[place].empty()) continue;
    std::string key = column_key(header.cells[place]);
    if (const auto same = std::find(keys.begin(), keys.end(), key); same != keys.end()) {
      const auto& other = header.cells[places[static_cast<std::size_t>(same - keys.begin())]];
      report.error(header.line,
                   fmt::format("the columns {} and {} would both be `{}`", excerpt(other),
                               excerpt(header.cells[place]), key),
                   "rename one of them, in Latin letters and digits");
    }
    keys.push_back(std::move(key));
    places.push_back(place);
  }
  return keys;
}

}  // namespace

Table::Table(std::string_view text, const std::string& file, const std::string& id, Diagnostics& warnings) {
  Diagnostics found;
  Reporter report(file, found);
  const std::string id_key = id.empty() ? "participant_id" : column_key(id);
  const TableLayout layout = find_layout(text, file, id_key, report);
  CsvReader reader(text, layout.separator);
  CsvRow header;
  for (std::size_t row = 0; row <= layout.title_rows; ++row) {
    if (!reader.next(header)) return;
  }
  std::vector<std::size_t> places;
  columns_ = read_header(header, places, report);
  if (const auto named = std::find(columns_.begin(), columns_.end(), id_key); named != columns_.end()) {
    id_column_ = static_cast<std::size_t>(named - columns_.begin());
  } else if (!id.empty()) {
    report.error(header.line, fmt::format("there is no column {} to take the ids from", excerpt(id)),
                 suggest(id_key, columns_, "columns"));
  } else if (columns_.size() == 1 && columns_.front().starts_with(id_key + "_") &&
             header.cells[places.front()].find_first_of(" |") != std::string::npos) {
    report.error(header.line,
                 fmt::format("the header {} reads as a single column", excerpt(header.cells[places.front()])),
                 "separate the cells with tabs, commas or semicolons");
  }
  if (report.errors() > 0) throw UserError(found);

  RowChecker checker(header, places[id_column_], layout.separator, report);
  cells_.reserve(text.size());
  cell_ends_.reserve(
      std::min(text.size() + 1,
               static_cast<std::size_t>(std::count(text.begin(), text.end(), '\n') + 1) * places.size()));
  for (CsvRow row; !report.full() && reader.next(row);) {
    if (!checker.accepts(row)) continue;
    lines_.push_back(row.line);
    for (const std::size_t place : places) {
      cells_ += row.cells[place];
      cell_ends_.push_back(static_cast<std::uint32_t>(cells_.size()));
    }
  }
  if (report.errors() > 0) throw UserError(found);
  if (rows() > 1 && is_summary(this->id(rows() - 1))) {
    report.warn(lines_.back(), fmt::format("the row {} is taken as an item", excerpt(this->id(rows() - 1))),
                "if it sums up the others, delete it");
  }
  warnings.insert(warnings.end(), found.begin(), found.end());
}

std::string_view Table::cell(std::size_t row, std::size_t column) const {
  const std::size_t index = row * columns_.size() + column;
  const std::uint32_t begin = index == 0 ? 0 : cell_ends_[index - 1];
  return std::string_view(cells_).substr(begin, cell_ends_[index] - begin);
}

std::string column_key(std::string_view heading) {
  std::string key;
  for (const char c : lower(trim_blanks(heading))) {
    const bool continues_character = (static_cast<unsigned char>(c) & 0xC0U) == 0x80;
    if (!continues_character) key += is_name_character(c) ? c : '_';
  }
  return key;
}

}  // namespace packrun::workflow
