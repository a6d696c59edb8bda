#include "node/os/open_files.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <charconv>
#include <filesystem>

#include "node/os/procfs.h"
#include "packrun/base/files.h"
#include "packrun/base/ranges.h"
#include "packrun/base/text.h"

namespace packrun::node {
namespace {

FileUse named(std::string_view path) {
  constexpr std::string_view kDeleted = " (deleted)";
  const bool is_deleted = path.ends_with(kDeleted);
  if (is_deleted) path.remove_suffix(kDeleted.size());
  return {.path = std::string(path), .is_deleted = is_deleted};
}

std::int64_t number_in_base(std::string_view digits, int base) {
  std::int64_t number = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
  return number;
}

}  // namespace

FileUse::Descriptor FileUse::descriptor() const {
  const std::string info = read_file(std::string(link).insert(link.rfind('/'), "info")).value_or("");
  return {static_cast<int>(number_in_base(field(info, "flags:"), 8)), number_field(info, "pos:").value_or(0)};
}

std::vector<FileUse> open_files(pid_t pid) {
  std::vector<FileUse> files;
  const std::string folder = fmt::format("/proc/{}/fd", pid);
  for (const std::string& descriptor : names_in_folder(folder)) {
    const std::string link = resolve_path(folder, descriptor);
    std::error_code error;
    FileUse file = named(std::filesystem::read_symlink(link, error).string());
    // The link's own permissions say how the file was opened.
    struct stat mode {};
    if (error || !file.path.starts_with('/') || lstat(link.c_str(), &mode) != 0) continue;
    file.link = link;
    file.writes = (mode.st_mode & S_IWUSR) != 0;
    files.push_back(std::move(file));
  }
  return files;
}

std::vector<FileUse> mapped_files(pid_t pid) {
  std::vector<FileUse> files;
  const std::string maps = read_or_empty("/proc", fmt::format("{}/maps", pid));
  for (const std::string_view line : split(maps, '\n')) {
    if (!contains(line, '/')) continue;
    FileUse& file = files.emplace_back(named(line.substr(line.find('/'))));
    file.writes = contains(line, " rw-s ");
    file.mapped = Bytes{number_in_base(line.substr(line.find('-') + 1), 16) - number_in_base(line, 16)};
  }
  return files;
}

}  // namespace packrun::node
