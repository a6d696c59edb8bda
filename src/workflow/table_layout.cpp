#include "workflow/table_layout.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <deque>
#include <optional>
#include <tuple>
#include <vector>

#include "packrun/base/text.h"
#include "workflow/records.h"
#include "workflow/table.h"

namespace packrun::workflow {
namespace {

constexpr std::size_t kSampledRows = 200;

/// How the top of a table looks with one separator.
struct Reading {
  char separator = '\t';
  std::vector<Record> records;
  std::size_t header = 0;
  bool names_id = false;
  bool several_columns = false;
  bool regular = false;  ///< Most rows are as wide as the header.

  auto rank() const {
    return std::tuple(names_id, several_columns, regular, separator == '\t', -long(header));
  }
};

bool fits(const Record& row, const Record& header) {
  return !row.open_quote && row.cells.size() >= header.width() && row.width() <= header.width();
}

bool is_title(const std::vector<Record>& records, std::size_t at) {
  const Record& record = records[at];
  if (record.filled() < 2) return true;
  if (at + 1 == records.size()) return false;
  const Record& next = records[at + 1];
  return record.width() < next.width() && (next.after_blank || record.cells.front().starts_with('#'));
}

Reading read_with(RecordReader& reader, char separator, const std::string& id_key) {
  Reading reading{.separator = separator};
  auto& records = reading.records;
  for (Record record; records.size() < kSampledRows && reader.next(record);) records.push_back(record);

  const auto named = std::find_if(records.begin(), records.end(), [&](const Record& record) {
    return std::any_of(record.cells.begin(), record.cells.end(),
                       [&](auto& c) { return column_key(c) == id_key; });
  });
  reading.names_id = named != records.end();
  std::size_t& header = reading.header;
  if (reading.names_id) header = static_cast<std::size_t>(named - records.begin());
  while (!reading.names_id && header < records.size() && is_title(records, header)) ++header;
  if (header == records.size()) header = 0;
  if (records.empty()) return reading;

  const auto rows = records.begin() + static_cast<long>(header) + 1;
  const auto fitting =
      std::count_if(rows, records.end(), [&](auto& row) { return fits(row, records[header]); });
  reading.regular = fitting * 2 > records.end() - rows || (rows == records.end() && header == 0);
  // A separator that turns up in just a few rows is part of their text, and no sign of a header.
  if (!reading.names_id && !reading.regular) header = 0;
  reading.several_columns = records[header].cells.size() > 1;
  return reading;
}

/// `sub-01` and `sub-172` both give `sub-0`.
std::string pattern_of(std::string_view cell) {
  std::string pattern;
  for (const char c : cell) {
    const bool digit = std::isdigit(static_cast<unsigned char>(c)) != 0;
    if (!digit || !pattern.ends_with('0')) pattern += digit ? '0' : c;
  }
  return pattern;
}

void report_guesses(const Reading& reading, Report& report) {
  constexpr const char* kNameTheId =
      R"(name the id column, as in id = "sample", to say which row is the header)";
  const auto& records = reading.records;
  const Record& header = records[reading.header];
  for (std::size_t at = 0; at < reading.header; ++at) {
    if (records[at].cells.front().starts_with("sep=")) continue;  // Excel's note of the separator.
    if (reading.names_id && records[at].filled() < header.filled()) continue;
    report.warn(records[at].line,
                fmt::format("this line is left out, since the header is taken to be line {}", header.line),
                reading.names_id ? "if it is a row, move it below the header" : kNameTheId);
  }
  if (reading.names_id || reading.header + 1 == records.size()) return;
  const Record& row = records[reading.header + 1];
  const std::string pattern = pattern_of(header.cells.front());
  if (pattern.find('0') != std::string::npos && pattern == pattern_of(row.cells.front())) {
    report.error(
        header.line,
        fmt::format("the table seems to have no header: {} looks like an id", shown(header.cells.front())),
        "add a row of column names, use `lines` for a plain list, or set `id` if this is the header");
  } else if (!reading.several_columns && row.after_blank) {
    report.warn(header.line,
                fmt::format("{} is taken as the header, and not as a title", shown(header.cells.front())),
                kNameTheId);
  }
}

}  // namespace

TableLayout find_layout(std::string_view text, const std::string& file, const std::string& id_key,
                        Report& report) {
  std::vector<Reading> readings;
  std::deque<RecordReader> readers;
  for (const char separator : {'\t', ';', ','}) {
    readings.push_back(read_with(readers.emplace_back(text, separator), separator, id_key));
  }
  const Reading* best = &*std::max_element(readings.begin(), readings.end(),
                                           [](auto& a, auto& b) { return a.rank() < b.rank(); });
  // With one column there is no separator to see, and only the file's name says whether a comma is one.
  if (!best->several_columns && lower(file).ends_with(".csv")) best = &readings.back();
  if (best->records.empty()) return {};
  for (const auto& other : readings) {
    if (&other == best || !best->several_columns || other.rank() != best->rank()) continue;
    report.error(best->records[best->header].line,
                 "both commas and semicolons could separate this table's cells",
                 "save it with tabs, or name the id column with `id`");
  }
  report_guesses(*best, report);
  return {best->separator, best->header};
}

}  // namespace packrun::workflow
