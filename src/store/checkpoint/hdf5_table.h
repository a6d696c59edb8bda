#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "packrun/base/units.h"
#include "store/checkpoint/hdf5_column.h"

namespace packrun::hdf5 {

/// How a member of a row is stored. A Duration is seconds, which gives back the same microseconds.
template <class T>
hid_t stored_type() {
  if constexpr (std::is_same_v<T, Duration>) {
    return H5T_IEEE_F64LE;
  } else if constexpr (sizeof(T) == 1) {
    return H5T_STD_U8LE;
  } else if constexpr (sizeof(T) == 4) {
    return H5T_STD_I32LE;  // So that kNone reads as -1.
  } else {
    static_assert(sizeof(T) == 8);
    return std::is_unsigned_v<T> ? H5T_STD_U64LE : H5T_STD_I64LE;
  }
}

/// Rows as columns of equal length, each named by its path in the file. Callers hold an hdf5::Lock.
template <class Row>
class Table {
 public:
  /// The text of a row's cell. It may be built in the string.
  using Text = std::function<std::string_view(const Row&, std::string&)>;

  /// The row whose members are passed to number().
  const Row& model() const { return model_; }

  template <class T>
  void number(std::string path, const T& member) {
    static_assert(std::is_trivially_copyable_v<T>);
    const auto offset = reinterpret_cast<const char*>(&member) - reinterpret_cast<const char*>(&model_);
    columns_.push_back(
        {std::move(path), stored_type<T>(), static_cast<std::size_t>(offset), &gather<T>, &scatter<T>});
  }
  /// For people; read() leaves it out.
  void text(const std::string& path, Text text) {
    columns_.push_back({.path = path, .text = std::move(text)});
  }

  /// Goes through the rows twice, in order: first for the widths of the texts.
  void write(hid_t file, std::size_t rows, const std::function<Row(std::size_t)>& row_at) const {
    std::string scratch;
    std::vector<std::size_t> widths(columns_.size());
    for_each_block(rows, row_at, [&](const std::vector<Row>& block) {
      for (std::size_t c = 0; c < columns_.size(); ++c) {
        if (!columns_[c].text) continue;
        for (const Row& row : block) widths[c] = std::max(widths[c], columns_[c].text(row, scratch).size());
      }
    });
    std::vector<ColumnWriter> writers;
    for (const Column& column : columns_) {
      const Type text = text_type(widths[writers.size()]);
      writers.emplace_back(file, column.path, column.text ? text.get() : column.type, rows);
    }
    for_each_block(rows, row_at, [&](const std::vector<Row>& block) {
      for (std::size_t c = 0; c < columns_.size(); ++c) append(columns_[c], block, writers[c]);
    });
    for (ColumnWriter& writer : writers) writer.close();
  }

  /// Hands over the rows a block at a time.
  void read(hid_t file, const std::function<void(const std::vector<Row>&)>& take) const {
    std::vector<std::pair<const Column*, ColumnReader>> readers;
    for (const Column& column : columns_) {
      if (!column.text) readers.emplace_back(&column, ColumnReader(file, column.path));
    }
    const std::size_t rows = readers.front().second.rows();
    for (const auto& [column, reader] : readers) {
      if (reader.rows() != rows || reader.width() != H5Tget_size(column->type)) {
        throw Error(column->path + " has the wrong shape");
      }
    }
    std::string buffer;
    std::vector<Row> block;
    for (std::size_t first = 0; first < rows; first += kBlockRows) {
      block.resize(std::min(kBlockRows, rows - first));
      for (const auto& [column, reader] : readers) {
        column->scatter(reader.read(first, buffer).data(), block.size(), column->offset, block.data());
      }
      take(block);
    }
  }

 private:
  struct Column {
    std::string path;
    hid_t type = -1;
    std::size_t offset = 0;
    void (*gather)(const Row* rows, std::size_t count, std::size_t offset, char* cells) = nullptr;
    void (*scatter)(const char* cells, std::size_t count, std::size_t offset, Row* rows) = nullptr;
    Text text;
  };

  template <class T>
  static void gather(const Row* rows, std::size_t count, std::size_t offset, char* cells) {
    for (std::size_t i = 0; i < count; ++i, cells += sizeof(T)) {
      const T& member = *reinterpret_cast<const T*>(reinterpret_cast<const char*>(rows + i) + offset);
      if constexpr (std::is_same_v<T, Duration>) {
        const double seconds = to_seconds(member);
        std::memcpy(cells, &seconds, sizeof seconds);
      } else {
        std::memcpy(cells, &member, sizeof member);
      }
    }
  }

  template <class T>
  static void scatter(const char* cells, std::size_t count, std::size_t offset, Row* rows) {
    for (std::size_t i = 0; i < count; ++i, cells += sizeof(T)) {
      T& member = *reinterpret_cast<T*>(reinterpret_cast<char*>(rows + i) + offset);
      if constexpr (std::is_same_v<T, Duration>) {
        double seconds = 0;
        std::memcpy(&seconds, cells, sizeof seconds);
        member = Duration{std::llround(seconds * 1e6)};
      } else {
        std::memcpy(static_cast<void*>(&member), cells, sizeof member);
      }
    }
  }

  static void append(const Column& column, const std::vector<Row>& block, ColumnWriter& writer) {
    writer.append(block.size(), [&](std::size_t first, std::size_t count, char* cells) {
      if (!column.text) return column.gather(&block[first], count, column.offset, cells);
      std::string scratch;
      for (std::size_t i = 0; i < count; ++i) {
        column.text(block[first + i], scratch).copy(cells + i * writer.width(), writer.width());
      }
    });
  }

  template <class Visit>
  static void for_each_block(std::size_t rows, const std::function<Row(std::size_t)>& row_at,
                             const Visit& visit) {
    std::vector<Row> block;
    for (std::size_t index = 0; index < rows;) {
      for (block.clear(); block.size() < kBlockRows && index < rows; ++index) block.push_back(row_at(index));
      visit(block);
    }
  }

  Row model_{};
  std::vector<Column> columns_;
};

}  // namespace packrun::hdf5
