#pragma once

#include <cstdint>
#include <string_view>

namespace packrun::resume {

/// What no longer is as it was when a task was done.
enum class RerunCause : std::uint8_t {
  none,
  definition,  ///< The workflow's text or `--set`.
  item_variable,
  input,
  output_missing,
  parents,      ///< The task stays done if its parents turn out to have the same results.
  forced,       ///< `--rerun`
  earlier_run,  ///< An earlier run found a cause, and only its words are on record.
};

/// Why a done task runs again. Code looks only at `cause`; `text` is for the user.
struct RerunReason {
  RerunCause cause = RerunCause::none;
  std::string_view text;

  /// Format 1 stores only a reason's text. This is the one place that tells a cause from it.
  static constexpr RerunReason from_journal(std::string_view text);
  explicit operator bool() const { return cause != RerunCause::none; }
};

/// This text is part of the state format, and cannot be reworded.
constexpr RerunReason kParentsChanged{RerunCause::parents,
                                      "the tasks that it waits for ran again or changed"};

constexpr RerunReason RerunReason::from_journal(std::string_view text) {
  if (text.empty()) return {};
  return text == kParentsChanged.text ? kParentsChanged : RerunReason{RerunCause::earlier_run, text};
}

}  // namespace packrun::resume
