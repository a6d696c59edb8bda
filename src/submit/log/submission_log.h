#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "packrun/store/numbered_log.h"
#include "submit/log/submission.h"

namespace packrun::submit {

/// A submission as the state folder stores it: a store::NumberedLog in `jobs/N/`, with one JSON entry for
/// each change. A file that cannot be read counts as missing. Calls that write throw SaveError.
class SubmissionLog {
 public:
  SubmissionLog(const std::string& state_folder, std::uint32_t number)
      : disk_(store::real_disk(state_folder)), number_(number) {}

  /// Applies new entries. Throws UserError if they have a newer format.
  void refresh();
  /// Tries to record `changed`, which has lost no shape and no job. False if another writer was first. Either
  /// way submission() then includes the winner's entry.
  bool append(const Submission& changed);
  bool has_entry(std::uint64_t index) const;

  std::uint32_t number() const { return number_; }
  /// Its id is empty until there is an entry, and in a copy of the state folder that it was made in.
  const Submission& submission() const { return submission_; }
  store::Disk& disk() const { return *disk_; }
  std::optional<std::string> stored_text(const std::string& name) const;

  // Paths relative to the state folder.
  std::string folder() const { return "jobs/" + std::to_string(number_); }
  static std::string text_path(const std::string& name) { return "jobs/texts/" + name; }

 private:
  store::NumberedLog entries() const { return {*disk_, folder(), 1, ".json"}; }
  std::string encode(const Submission& changed) const;

  std::unique_ptr<store::Disk> disk_;
  std::uint32_t number_;
  std::uint64_t last_entry_ = 0;
  Submission submission_;
  std::string origin_;  // The state folder in which it was made. Older entries do not say.
};

/// Refreshed. Number 0, with an empty submission, if nothing was ever submitted.
SubmissionLog latest_submission_log(const std::string& state_folder);

}  // namespace packrun::submit
