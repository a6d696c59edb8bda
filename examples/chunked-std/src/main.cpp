#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "hdf5_io.h"
#include "merge.h"
#include "paths.h"
#include "protocol.h"

namespace chunked_std {
namespace {

namespace fs = std::filesystem;
using Arguments = std::vector<std::string>;

constexpr const char* usage =
    R"(usage: chunked-std draw PARTS SEED [PATH]    reduce chunks of the random array
       chunked-std read PARTS FILE DATASET   reduce chunks of an HDF5 dataset
       chunked-std merge PARTS RESULT        merge the parts into RESULT, a .h5 or .csv file
       chunked-std paths                     list the values of PATH, and time each on this machine

Computes (x + 1)[::2, ::2].std(axis=0). `draw` and `read` are packrun persistent commands over an item
set named `chunk`, and write one file for each chunk in the folder PARTS.)";

std::uint64_t parse_number(const std::string& text, const std::string& what) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size()) {
    throw std::invalid_argument(what + " must be a whole number, 0 or more, not '" + text + "'");
  }
  return number;
}

const std::string& variable(const Variables& task, const std::string& name) {
  const auto found = task.find(name);
  if (found == task.end())
    throw std::invalid_argument("the task has no $" + name + "; name the item set `chunk`");
  return found->second;
}

Chunk chunk_of(const Variables& task) {
  const auto corner = [&](const std::string& name) {
    const std::string& text = variable(task, name);
    if (std::count(text.begin(), text.end(), ',') != 1) {
      throw std::invalid_argument("$" + name + " is '" + text + "', but the array must have two dimensions");
    }
    const std::size_t comma = text.find(',');
    return std::pair(parse_number(text.substr(0, comma), "$" + name),
                     parse_number(text.substr(comma + 1), "$" + name));
  };
  const auto [top, left] = corner("chunk_start");
  const auto [bottom, right] = corner("chunk_stop");
  if (bottom <= top || right <= left) throw std::invalid_argument("the chunk is empty");
  return {{top, bottom}, {left, right}};
}

template <typename Reduce>
void serve_parts(const fs::path& parts, const Reduce& reduce) {
  fs::create_directories(parts);
  serve([&](const Variables& task) {
    write_part(parts / (variable(task, "chunk") + ".part"), reduce(chunk_of(task)));
  });
}

void draw(const fs::path& parts, std::uint64_t seed, const std::string& path_name) {
  // Opened with the first task, so that packrun sees a CUDA error as that task's failure.
  std::optional<Path> path;
  serve_parts(parts, [&](const Chunk& chunk) {
    if (!path) {
      path = open_path(path_name);
      std::cout << "path: " << path->name << '\n';
    }
    return draw_part(*path, seed, chunk);
  });
}

/// Under packrun, those of this workflow's chunks, so that parts left by another chunking do no harm.
std::vector<fs::path> list_parts(const fs::path& parts) {
  std::vector<fs::path> files;
  if (const char* done = std::getenv("PACKRUN_DONE")) {
    std::ifstream list(done);
    if (!list) throw std::runtime_error(std::string("cannot read $PACKRUN_DONE, ") + done);
    for (std::string step, item; std::getline(list, step, '\t') && std::getline(list, item);) {
      files.push_back(parts / (item + ".part"));
    }
    return files;
  }
  for (const auto& entry : fs::directory_iterator(parts)) {
    if (entry.path().extension() == ".part") files.push_back(entry.path());
  }
  std::sort(files.begin(), files.end());
  return files;
}

void merge(const fs::path& parts, const fs::path& file) {
  const Result result = merge_parts(list_parts(parts));
  (file.extension() == ".csv" ? write_csv : write_hdf5)(file, result);
  const auto [least, most] = std::minmax_element(result.deviation.begin(), result.deviation.end());
  std::cout.precision(8);
  std::cout << "array: " << result.rows << " x " << result.columns << ", " << result.source << '\n'
            << "chunks: " << result.paths << '\n'
            << "mean of all values: " << result.mean_of_all << '\n'
            << file.string() << ": " << result.deviation.size() << " standard deviations, from " << *least
            << " to " << *most << '\n';
}

/// Billions of values a second, over at least a tenth of a second.
double measure(const Path& path) {
  const Chunk chunk{{0, path.name.starts_with("cuda") ? 10000U : 500U}, {0, 4000}};
  draw_part(path, 0, chunk);
  const auto start = std::chrono::steady_clock::now();
  std::uint64_t values = 0;
  std::chrono::duration<double, std::nano> spent{};
  while (spent < std::chrono::milliseconds(100)) {
    draw_part(path, values, chunk);
    values += chunk.rows.size() * chunk.columns.size();
    spent = std::chrono::steady_clock::now() - start;
  }
  return static_cast<double>(values) / spent.count();
}

void list_paths() {
  std::cout.precision(3);
  for (const std::string& name : path_names()) {
    try {
      const double rate = measure(open_path(name));
      std::cout << name << '\t' << rate << " billion values a second\n";
    } catch (const Unavailable& why) {
      std::cout << name << "\tunavailable: " << why.what() << '\n';
    }
  }
}

void run(const Arguments& words) {
  const auto is = [&](const char* command, std::size_t count) {
    return words.size() == count + 1 && words[0] == command;
  };
  if (is("draw", 2) || is("draw", 3)) {
    draw(words[1], parse_number(words[2], "SEED"), words.size() > 3 ? words[3] : "auto");
  } else if (is("read", 3)) {
    serve_parts(words[1], [&](const Chunk& chunk) { return read_dataset_part(words[2], words[3], chunk); });
  } else if (is("merge", 2)) {
    merge(words[1], words[2]);
  } else if (is("paths", 0)) {
    list_paths();
  } else if (is("--help", 0) || is("-h", 0)) {
    std::cout << usage << '\n';
  } else {
    throw std::invalid_argument(std::string("wrong arguments\n") + usage);
  }
}

}  // namespace
}  // namespace chunked_std

int main(int argc, char** argv) {
  try {
    chunked_std::run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "chunked-std: " << error.what() << '\n';
    return dynamic_cast<const std::invalid_argument*>(&error) != nullptr ? 2 : 1;
  }
}
