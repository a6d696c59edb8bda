#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "packrun/submit/submission.h"

namespace packrun::submit {

/// A submission as the state folder has it: `jobs/N/1.json`, `2.json` and so on, each what one change
/// changed. Writers race to link the next name, so every change is made in view of all before it. This
/// class only reads.
class SubmissionLog {
 public:
  SubmissionLog(std::string state_folder, std::uint32_t number);

  /// Takes in new entries. Throws UserError if they have a newer format.
  void refresh();
  /// Passes over the next entry, which exists and will never be whole.
  void skip_entry() { ++entries_; }

  std::uint32_t number() const { return number_; }
  /// With an empty id until there is an entry.
  const Submission& submission() const { return submission_; }
  std::optional<std::string> stored_text(const std::string& name) const;

  // Relative to the state folder.
  std::string folder() const;
  std::string next_entry() const { return entry(entries_ + 1); }
  static std::string text_path(const std::string& name) { return "jobs/texts/" + name; }

  /// The entry that turns submission() into `changed`, which has lost no shape and no ticket.
  std::string encode(const Submission& changed) const;

 private:
  std::string entry(std::uint32_t index) const;

  std::string state_folder_;
  std::uint32_t number_;
  std::uint32_t entries_ = 0;
  Submission submission_;
};

/// Refreshed. Number 0, with an empty submission, if nothing was ever submitted.
SubmissionLog latest_submission_log(const std::string& state_folder);

}  // namespace packrun::submit
