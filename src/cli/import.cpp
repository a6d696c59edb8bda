#include "packrun/import/import.h"

#include <fmt/core.h>

#include "cli/viewing.h"
#include "packrun/cli/command.h"

namespace packrun::cli {
namespace {

ExitStatus import_file(const Arguments& arguments) {
  const import::Imported imported =
      import::import_workflow(arguments.value("FILE").value_or(""), arguments.value("--array").value_or(""));
  print_result(imported.workflow);
  for (const auto& note : imported.notes) fmt::print(stderr, "{}\n", to_string(note));
  return ExitStatus::ok;
}

Command describe_import() {
  return {.name = "import",
          .summary = "Print a workflow that runs an array script or a file of commands",
          .positionals = {{"FILE", "A Slurm or PBS job script, or a file of one command a line"}},
          .options = {{"--array", "The array's range, in place of the script's own", Option::Kind::value,
                       "RANGE"}},
          .run = import_file};
}

const Registration kImport(describe_import);

}  // namespace
}  // namespace packrun::cli
