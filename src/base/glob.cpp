#include "packrun/base/glob.h"

#include <fmt/core.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <optional>
#include <tuple>

#include "packrun/base/error.h"
#include "packrun/base/files.h"
#include "packrun/base/ranges.h"
#include "packrun/base/reporter.h"
#include "packrun/base/text.h"

namespace packrun {
namespace {

constexpr std::string_view kId = "{id}";

std::string with_id(std::string pattern, std::string_view replacement) {
  for (auto at = pattern.find(kId); at != std::string_view::npos;
       at = pattern.find(kId, at + replacement.size())) {
    pattern.replace(at, kId.size(), replacement);
  }
  return pattern;
}

std::string unescape(std::string_view pattern) {
  std::string text;
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] == '\\' && i + 1 < pattern.size()) ++i;
    text += pattern[i];
  }
  return text;
}

/// The part of `name` that `{id}` stands for: the earliest, and of those the longest.
std::optional<std::string> capture_id(const std::string& pattern, const std::string& name) {
  const auto at = pattern.find(kId);
  const std::string before = pattern.substr(0, at);
  const std::string after = pattern.substr(at + kId.size());
  for (std::size_t begin = 0; begin < name.size(); ++begin) {
    if (!wildcard_match(before, std::string_view(name).substr(0, begin))) continue;
    for (std::size_t end = name.size(); end > begin; --end) {
      std::string id = name.substr(begin, end - begin);
      if (wildcard_match(with_id(after, escape_wildcards(id)), std::string_view(name).substr(end))) return id;
    }
  }
  return std::nullopt;
}

class GlobWalker {
 public:
  explicit GlobWalker(const std::string& pattern) : only_folders_(pattern.ends_with('/')) {
    for (const auto part : split(pattern, '/')) {
      const bool repeated = part == "**" && !parts_.empty() && parts_.back() == part;
      if (!part.empty() && part != "." && !repeated) parts_.emplace_back(part);
    }
    if (!parts_.empty() && parts_.back() == "**") parts_.emplace_back("*");
  }

  std::vector<PathMatch> from(std::string base) {
    std::size_t first = 0;
    for (; first + 1 < parts_.size() && !has_wildcards(parts_[first]); ++first) {
      base = resolve_path(base, unescape(parts_[first]));
    }
    base_length_ = resolve_path(base, "").size();
    if (!parts_.empty()) visit(base, first, "");
    return std::move(matches_);
  }

 private:
  void visit(const std::string& path, std::size_t depth, const std::string& id) {
    if (depth == parts_.size()) {
      if (!only_folders_ || is_folder(path))
        matches_.push_back({id.empty() ? path.substr(base_length_) : id, path});
      return;
    }
    const std::string part = id.empty() ? parts_[depth] : with_id(parts_[depth], escape_wildcards(id));
    if (!has_wildcards(part)) {
      const std::string next = resolve_path(path, unescape(part));
      if (struct stat status{}; lstat(next.c_str(), &status) == 0) visit(next, depth + 1, id);
    } else if (part == "**") {
      visit_beneath(path, depth, id);
    } else {
      const std::string loose = with_id(part, "*");
      for (const auto& name : names_in_folder(path)) {
        if (fnmatch(loose.c_str(), name.c_str(), FNM_PERIOD) != 0) continue;
        const auto bound = loose == part ? std::optional(id) : capture_id(part, name);
        if (bound) visit(resolve_path(path, name), depth + 1, *bound);
      }
    }
  }

  /// As in bash, `**` enters neither hidden folders nor links.
  void visit_beneath(const std::string& path, std::size_t depth, const std::string& id) {
    visit(path, depth + 1, id);
    for (const auto& name : names_in_folder(path)) {
      const std::string next = resolve_path(path, name);
      struct stat status {};
      if (!name.starts_with('.') && lstat(next.c_str(), &status) == 0 && S_ISDIR(status.st_mode)) {
        visit_beneath(next, depth, id);
      }
    }
  }

  static std::vector<std::string> names_in_folder(const std::string& path) {
    if (auto names = list_folder(path)) return std::move(*names);
    const int error = errno;
    if (error == ENOENT || error == ENOTDIR) return {};
    throw UserError(fmt::format("cannot list {}: {}", excerpt(path), describe_errno(error)),
                    "make the folder readable, or narrow the pattern");
  }

  std::vector<std::string> parts_;
  bool only_folders_;
  std::size_t base_length_ = 0;
  std::vector<PathMatch> matches_;
};

}  // namespace

std::vector<PathMatch> match_paths(const std::string& folder, const std::string& pattern) {
  auto matches = GlobWalker(pattern).from(pattern.starts_with('/') ? "/" : folder);
  std::ranges::sort(
      matches, [](const auto& a, const auto& b) { return std::tie(a.id, a.path) < std::tie(b.id, b.path); });
  const auto same_path = [](const auto& a, const auto& b) { return a.path == b.path; };
  matches.erase(std::unique(matches.begin(), matches.end(), same_path), matches.end());
  return matches;
}

bool has_wildcards(std::string_view pattern) {
  for (std::size_t i = 0; i < pattern.size(); i += pattern[i] == '\\' ? 2 : 1) {
    if (pattern[i] == '*' || pattern[i] == '?' || pattern[i] == '[' || pattern.substr(i).starts_with(kId))
      return true;
  }
  return false;
}

std::string escape_wildcards(std::string_view text) {
  std::string pattern;
  for (const char c : text) {
    if (contains("*?[]{}\\", c)) pattern += '\\';
    pattern += c;
  }
  return pattern;
}

}  // namespace packrun
