#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "packrun/base/file_fingerprint.h"

// The content of the files that a task's `code` names.
namespace packrun {

/// One entry of `code`, with its variables replaced.
struct CodeEntry {
  enum class Kind : std::uint8_t {
    path,     ///< A file, or a folder for the files beneath it.
    pattern,  ///< For match_paths().
    script,   ///< A word of `run`, which counts only if it is a file.
  };
  Kind kind = Kind::path;
  std::uint32_t key = 0;  ///< The short_hash() of the entry as written.
  std::string text;       ///< Absolute.

  bool operator==(const CodeEntry&) const = default;
  PACKRUN_FIELDS(kind, key, text)
};

struct CodeFile {
  std::uint32_t entry = 0;  ///< CodeEntry::key.
  std::string path;         ///< As portable_path() gives it.
  Hash content = 0;         ///< Zero if it cannot be read, or stands for an entry that matches nothing.

  bool operator==(const CodeFile&) const = default;
  PACKRUN_RECORD(entry, path, content)
};
using CodeList = std::vector<CodeFile>;

/// Reads a file again only when its status has changed.
class CodeReader {
 public:
  /// `folder` is the workflow's.
  explicit CodeReader(std::string folder) : folder_(std::move(folder)) {}

  CodeList read(const std::vector<CodeEntry>& entries);

 private:
  void add(const CodeEntry& entry, const std::string& path, int depth, CodeList& list);

  std::string folder_;
  std::map<std::string, FileFingerprint> known_;
};

}  // namespace packrun
