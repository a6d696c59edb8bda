#include "workflow/sources/source_reader.h"

#include <fmt/core.h>

#include <cerrno>
#include <string_view>

#include "packrun/base/error.h"
#include "packrun/base/files.h"
#include "packrun/base/reporter.h"

namespace packrun::workflow {
namespace {

std::vector<std::string> folders_named(const std::string& folder, std::string_view prefix) {
  auto names = list_folder(folder);
  if (!names) {
    const int error = errno;
    throw UserError(fmt::format("cannot list {}: {}", excerpt(folder), describe_errno(error)),
                    "name the dataset's top folder, which holds the sub-* folders");
  }
  std::erase_if(*names, [&](auto& name) {
    return !name.starts_with(prefix) || !is_folder(resolve_path(folder, name));
  });
  return std::move(*names);
}

}  // namespace

std::vector<BidsUnit> list_bids(const std::string& root, bool sessions) {
  std::vector<BidsUnit> units;
  for (const auto& subject : folders_named(root, "sub-")) {
    const std::size_t before = units.size();
    if (sessions) {
      for (const auto& session : folders_named(resolve_path(root, subject), "ses-"))
        units.push_back({subject, session});
    }
    if (units.size() == before) units.push_back({subject, ""});
  }
  return units;
}

std::string bids_label(const std::string& name) { return name.substr(name.find('-') + 1); }

}  // namespace packrun::workflow
