#pragma once

#include <string>
#include <vector>

namespace packrun::workflow {

/// A subject, or one of its sessions.
struct BidsUnit {
  std::string subject;  ///< `sub-01`
  std::string session;  ///< `ses-a`, or empty.

  std::string id() const { return session.empty() ? subject : subject + "/" + session; }
};

/// The `sub-*` folders in byte order, each replaced by its `ses-*` folders if asked and if it has any.
/// Throws UserError.
std::vector<BidsUnit> list_bids(const std::string& root, bool sessions);

/// `01` for `sub-01`, and nothing for nothing.
std::string bids_label(const std::string& name);

}  // namespace packrun::workflow
