#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace packrun::workflow {

/// One command of a script: what stands between `;`, `|`, `&&` and the like.
struct ShellCommand {
  /// Without their quotes, and in the syntax of expand(), so a `$` that the shell leaves alone is `$$`.
  std::vector<std::string> words;
  std::string input;                 ///< What follows `<`.
  std::vector<std::string> outputs;  ///< What follows `>` or `>>`.
};

struct ShellScript {
  std::vector<ShellCommand> commands;  ///< Also those within `( )`, `$( )` and backquotes.
  /// The place of a `&` that ends the script, or else npos.
  std::size_t final_ampersand = std::string_view::npos;
};

/// Splits a script roughly as bash would. It passes over comments and here-documents, and never fails.
ShellScript split_script(std::string_view script);

}  // namespace packrun::workflow
