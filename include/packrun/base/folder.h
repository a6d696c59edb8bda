#pragma once

#include <optional>
#include <string>
#include <vector>

namespace packrun {

/// The names in a folder, in byte order. On failure errno says why.
std::optional<std::vector<std::string>> list_folder(const std::string& path);
/// Follows links.
bool is_folder(const std::string& path);
/// Without `.` parts, doubled slashes or a trailing one. `..` stays, since it may follow a link.
std::string tidy_path(const std::string& path);

}  // namespace packrun
