#include "packrun/base/code_fingerprint.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <filesystem>

#include "packrun/base/error.h"
#include "packrun/base/files.h"
#include "packrun/base/glob.h"
#include "packrun/base/owned.h"
#include "packrun/base/ranges.h"
#include "packrun/base/text.h"

namespace packrun {
namespace {

/// What editors and interpreters leave beside the code.
bool is_by_product(std::string_view name) {
  return name.starts_with('.') || name.ends_with('~') || name == "__pycache__" || name.ends_with(".packrun");
}

}  // namespace

CodeList CodeReader::read(const std::vector<CodeEntry>& entries) {
  constexpr std::size_t kMostKnown = 100'000;
  if (known_.size() > kMostKnown) known_.clear();

  CodeList list;
  for (const CodeEntry& entry : entries) {
    const std::size_t before = list.size();
    if (entry.kind != CodeEntry::Kind::pattern) {
      add(entry, entry.text, 0, list);
    } else {
      try {
        for (const PathMatch& match : match_paths("/", entry.text)) {
          if (!match.path.ends_with('~') && match.path.find("/__pycache__") == std::string::npos)
            add(entry, match.path, 0, list);
        }
      } catch (const UserError&) {
        list.resize(before);  // A folder cannot be listed, so the entry counts as unreadable.
      }
    }
    if (list.size() == before && entry.kind != CodeEntry::Kind::script)
      list.push_back({entry.key, std::string(portable_path(folder_, entry.text))});
  }
  return list;
}

void CodeReader::add(const CodeEntry& entry, const std::string& path, int depth, CodeList& list) {
  constexpr int kDeepest = 32;  // A link may lead back to its own folder.
  // `work/../fit.sh` is the same script before the task's working folder is made, and after it is deleted.
  std::error_code error;
  const std::string resolved =
      contains(path, "/../") ? std::filesystem::weakly_canonical(path, error).string() : "";
  const FileSet files{resolved.empty() ? path : resolved};
  // Opening it makes NFS fetch its status anew, as it will for the task.
  const Fd file(open(files.path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK));
  if (!file && (errno == ENOENT || errno == ENOTDIR)) return;

  struct stat status {};
  if (file && fstat(file.get(), &status) == 0 && !S_ISREG(status.st_mode)) {
    if (!S_ISDIR(status.st_mode) || entry.kind == CodeEntry::Kind::script || depth == kDeepest) return;
    for (const std::string& name : list_folder(files.path).value_or(std::vector<std::string>{})) {
      if (!is_by_product(name)) add(entry, resolve_path(path, name), depth + 1, list);
    }
    return;
  }
  FileFingerprint& known = known_[path];
  if (!known.exists || known.racy || known.status != examine_files(files, ReadDepth::none).fingerprint.status)
    known = examine_files(files, ReadDepth::all_files).fingerprint;
  list.push_back({entry.key, std::string(portable_path(folder_, path)), known.exact_content()});
}

}  // namespace packrun
