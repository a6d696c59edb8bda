#include "resume/format1_inputs.h"

#include <sys/stat.h>

#include <algorithm>
#include <set>
#include <string_view>
#include <utility>

#include "packrun/base/files.h"

namespace packrun::resume {

using store::InputFingerprint;

namespace {

constexpr Bytes kSmallFile = mib(1);

class Fingerprinter {
 public:
  Fingerprinter(const std::vector<std::string>& outputs, ReadContents read_contents)
      : read_contents_(read_contents) {
    for (const auto& output : outputs) {
      passed_over_.insert(tidy_path(output));
      passed_over_.insert(tidy_path(output) + ".partial");
    }
  }

  void add_input(const std::string& path) {
    mix("input");
    root_length_ = path.size();
    add(path);
  }

  InputFingerprint result() const {
    return {result_.size, result_.times, read_contents_ == ReadContents::yes ? result_.contents : 0};
  }

 private:
  void mix(std::string_view text) {
    result_.times = hash_text(text, result_.times);
    result_.contents = hash_text(text, result_.contents);
  }

  void add(const std::string& path) {
    if (passed_over_.contains(path)) return;
    struct stat status {};
    const bool exists = stat(path.c_str(), &status) == 0;
    if (exists && S_ISDIR(status.st_mode)) return add_folder(path, status);
    mix(std::string_view(path).substr(root_length_));
    if (!exists || !S_ISREG(status.st_mode)) return mix(exists ? "special" : "missing");

    const Bytes size{status.st_size};
    result_.size += size;
    mix(std::to_string(status.st_size));
    const auto seconds = static_cast<std::uint64_t>(status.st_mtime);
    result_.times = hash_number(seconds, result_.times);
    const auto content =
        read_contents_ == ReadContents::yes && size < kSmallFile ? read_file(path) : std::nullopt;
    result_.contents =
        content ? hash_text(*content, result_.contents) : hash_number(seconds, result_.contents);
  }

  void add_folder(const std::string& path, const struct stat& status) {
    // Each folder counts once, however many links lead to it.
    if (!seen_.emplace(status.st_dev, status.st_ino).second) return;
    const auto names = list_folder(path);
    if (!names) return mix("unreadable");
    if (path.size() > root_length_ && is_state_folder(path, *names)) return;
    for (const auto& name : *names) add(resolve_path(path, name));
  }

  ReadContents read_contents_;
  std::set<std::string> passed_over_;
  std::set<std::pair<dev_t, ino_t>> seen_;
  std::size_t root_length_ = 0;
  InputFingerprint result_;
};

}  // namespace

InputFingerprint fingerprint_inputs(const std::vector<std::string>& inputs,
                                    const std::vector<std::string>& outputs, ReadContents read_contents) {
  if (inputs.empty()) return {};
  Fingerprinter fingerprinter(outputs, read_contents);
  for (const auto& input : inputs) fingerprinter.add_input(tidy_path(input));
  return fingerprinter.result();
}

}  // namespace packrun::resume
