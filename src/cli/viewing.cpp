#include "cli/viewing.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "packrun/base/files.h"
#include "packrun/base/text.h"
#include "packrun/cli/common.h"

namespace packrun::cli {

Positional task_argument() { return {"TASK", "A task's name, such as segment/sub-01"}; }

view::Observer observe(const Arguments& arguments, bool list_queue) {
  const std::string workflow = arguments.value("WF").value_or("");
  const std::string folder = state_folder(arguments);
  const auto stated = arguments.value("--state");
  std::error_code ignored;
  if (!std::filesystem::is_directory(folder, ignored)) {
    if (std::filesystem::exists(folder, ignored)) {
      throw UserError(fmt::format("the state folder '{}' is not a folder", printable(folder)));
    }
    if (!std::filesystem::is_regular_file(workflow, ignored)) {
      throw UserError(fmt::format("there is no workflow file '{}' and no state folder '{}'",
                                  printable(workflow), printable(folder)),
                      "name the file that was run, and add --state DIR if the run had it");
    }
  }
  return {folder, shell_quote(workflow) + (stated ? " --state " + shell_quote(*stated) : ""), list_queue};
}

void warn_of_damage(const view::Snapshot& snapshot) {
  for (const auto& damage : snapshot.history.damage) fmt::print(stderr, "{}\n", to_string(damage));
}

void print_result(std::string_view text) {
  if (!write_all(STDOUT_FILENO, text)) throw SaveError("cannot write the output: " + describe_errno(errno));
}

}  // namespace packrun::cli
