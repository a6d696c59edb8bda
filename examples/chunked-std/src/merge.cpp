#include "merge.h"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <fstream>
#include <limits>
#include <map>
#include <stdexcept>
#include <system_error>

#include "part.h"

namespace chunked_std {

Result merge_parts(const std::vector<std::filesystem::path>& files) {
  if (files.empty()) throw std::runtime_error("there are no parts to merge");
  Result result;
  std::vector<Moments> columns;
  std::map<std::string, std::size_t> chunks_by_path;
  std::uint64_t values = 0;
  double total = 0;

  for (const auto& file : files) {
    const Part part = read_part(file);
    if (result.source.empty()) result.source = part.source;
    if (part.source != result.source) {
      throw std::runtime_error(file.string() + " is a part of " + part.source + ", but " +
                               files.front().string() + " is a part of " + result.source +
                               "; give each array its own folder");
    }
    const Range kept = part.chunk.columns.kept();
    if (kept.stop > columns.size()) columns.resize(kept.stop);
    for (std::size_t i = 0; i < kept.size(); ++i) columns[kept.start + i].merge(part.columns[i]);
    result.rows = std::max(result.rows, part.chunk.rows.stop);
    result.columns = std::max(result.columns, part.chunk.columns.stop);
    values += part.chunk.rows.size() * part.chunk.columns.size();
    total += part.total;
    ++chunks_by_path[part.path];
  }

  const auto kept_rows = static_cast<double>(Range{0, result.rows}.kept().size());
  if (values != result.rows * result.columns ||
      std::any_of(columns.begin(), columns.end(), [&](const Moments& m) { return m.count != kept_rows; })) {
    throw std::runtime_error("the parts do not cover the " + std::to_string(result.rows) + " x " +
                             std::to_string(result.columns) +
                             " array exactly once: some are missing or overlap");
  }

  result.mean_of_all = total / static_cast<double>(values);
  for (const Moments& column : columns) {
    result.mean.push_back(column.mean);
    result.deviation.push_back(std::sqrt(column.squares / column.count));
  }
  for (const auto& [path, chunks] : chunks_by_path) {
    result.paths += (result.paths.empty() ? "" : ", ") + std::to_string(chunks) + " on " + path;
  }
  return result;
}

void write_csv(const std::filesystem::path& file, const Result& result) {
  std::ofstream out(file);
  out.precision(std::numeric_limits<double>::max_digits10);
  out << "mean,std\n";
  for (std::size_t i = 0; i < result.mean.size(); ++i)
    out << result.mean[i] << ',' << result.deviation[i] << '\n';
  out.close();
  if (!out) throw std::system_error(errno, std::generic_category(), "cannot write " + file.string());
}

}  // namespace chunked_std
