#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "packrun/jobs/clerk.h"
#include "packrun/jobs/submit.h"

namespace packrun {

/// What `submit` and `scale` share: the submission that is live, or else the draft of a new one, and what
/// there is to do. Nothing is submitted before commit().
class Desk {
 public:
  /// What to do if the workflow was edited since its live jobs were submitted.
  enum class OnEdit { refuse, warn };

  Desk(const JobOrder& order, OnEdit on_edit, Streams streams);

  bool is_live() const { return live_; }
  const Submission& submission() const {
    return live_ && replacements_.empty() ? clerk_.submission() : draft_;
  }
  const Backlog& backlog() const { return backlog_; }
  std::int64_t remaining() const;
  /// Throws UserError if there is none.
  std::uint32_t shape_named(const std::string& name) const;

  /// Applies `decide`, has the scheduler do what follows, and says what was done. Throws UserError if the
  /// scheduler accepts no job.
  ExitStatus commit(const std::function<void(Submission&)>& decide);

 private:
  void take_up_live(OnEdit on_edit);
  void draft_new();
  void check_redos(const Survey& found) const;
  std::vector<ShapePlan> plan_shapes(const Workflow& workflow);
  [[noreturn]] void refuse_change(const std::string& what) const;
  void print_sent(const Clerk::Sent& sent) const;
  void print_withdrawn(const Submission& before) const;
  ExitStatus report_refusal(const Clerk::Sent& sent) const;

  const JobOrder& order_;
  Streams streams_;
  Clerk clerk_;
  bool live_ = false;
  Submission draft_;
  Backlog backlog_;
  std::map<std::uint32_t, ShapePlan> replacements_;  // For shapes of the live submission that have no job.
  std::vector<std::string> texts_;                   // To be stored.
  std::vector<std::string> log_dirs_;
};

}  // namespace packrun
