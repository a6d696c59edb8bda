#include "part.h"

#include <array>
#include <cerrno>
#include <fstream>
#include <stdexcept>
#include <system_error>

namespace chunked_std {
namespace {

constexpr std::array<char, 8> magic{'s', 't', 'd', 'p', 'a', 'r', 't', '1'};

/// Followed by the source, the path and the columns.
struct Header {
  std::array<char, 8> format;
  Chunk chunk;
  double total;
  std::uint32_t source_size, path_size;
};

template <typename T>
void write(std::ostream& out, const T* data, std::size_t count) {
  out.write(reinterpret_cast<const char*>(data), static_cast<std::streamsize>(count * sizeof(T)));
}

template <typename T>
void read(std::istream& in, T* data, std::size_t count) {
  in.read(reinterpret_cast<char*>(data), static_cast<std::streamsize>(count * sizeof(T)));
}

}  // namespace

void write_part(const std::filesystem::path& file, const Part& part) {
  const Header header{magic, part.chunk, part.total, static_cast<std::uint32_t>(part.source.size()),
                      static_cast<std::uint32_t>(part.path.size())};
  std::ofstream out(file, std::ios::binary);
  write(out, &header, 1);
  out << part.source << part.path;
  write(out, part.columns.data(), part.columns.size());
  out.close();
  if (!out) throw std::system_error(errno, std::generic_category(), "cannot write " + file.string());
}

Part read_part(const std::filesystem::path& file) {
  std::ifstream in(file, std::ios::binary);
  if (!in) throw std::system_error(errno, std::generic_category(), "cannot read " + file.string());
  Header header{};
  read(in, &header, 1);
  const std::uint64_t size = std::filesystem::file_size(file), columns = header.chunk.columns.kept().size();
  if (!in || header.format != magic || columns > size ||
      size != sizeof header + header.source_size + header.path_size + columns * sizeof(Moments)) {
    throw std::runtime_error(file.string() + " is not a whole part; delete it and run the workflow again");
  }
  Part part{std::string(header.source_size, '\0'), std::string(header.path_size, '\0'), header.chunk,
            header.total, std::vector<Moments>(columns)};
  read(in, part.source.data(), part.source.size());
  read(in, part.path.data(), part.path.size());
  read(in, part.columns.data(), part.columns.size());
  if (!in) throw std::system_error(errno, std::generic_category(), "cannot read " + file.string());
  return part;
}

}  // namespace chunked_std
