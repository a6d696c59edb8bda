#include <unistd.h>

#include "cli/logging.h"
#include "packrun/cli/command.h"
#include "packrun/runtime/world.h"

int main(int argc, char** argv) {
  const auto words = packrun::runtime::words_as_typed({argv + 1, argv + argc});
  // A job's log is read hours later.
  packrun::cli::set_up_logging(!words.empty() && words.front() == "run" && ::isatty(STDERR_FILENO) == 0);
  return packrun::cli::run_program(words);
}
