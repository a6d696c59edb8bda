#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace packrun {

/// The whole file. On failure errno says why.
std::optional<std::string> read_file(const std::string& path);
/// Writes all of `data`, whatever signals arrive. On failure errno says why.
[[nodiscard]] bool write_all(int fd, std::string_view data);
/// `path` as it is if absolute, else beneath `folder`.
std::string resolve_path(std::string_view folder, std::string_view path);
/// The folder that holds `path`: `.` for a bare name.
std::string parent_folder(std::string_view path);
/// Like `mkdir -p`. On failure errno says why.
[[nodiscard]] bool make_folders(const std::string& path);
/// The absolute path of the running program.
std::string own_executable();
std::string host_name();

/// A file name for any text, distinct for distinct texts, and the text itself where that is harmless.
/// Never holds `/`, never starts with `.` or `-`, and is at most 200 bytes long.
std::string safe_file_name(std::string_view text);

}  // namespace packrun
