#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace packrun {

struct PathMatch {
  std::string id;
  std::string path;  ///< Absolute.
};

/// The paths that match, in order of id. A pattern has the shell's wildcards, `**` for any number of
/// folders, and `{id}`; a relative one starts at `folder`. Throws UserError.
std::vector<PathMatch> match_paths(const std::string& folder, const std::string& pattern);

bool has_wildcards(std::string_view pattern);
/// A pattern that matches only `text`.
std::string escape_wildcards(std::string_view text);

}  // namespace packrun
