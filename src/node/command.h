#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "node/children.h"
#include "packrun/base/environment.h"

namespace packrun::node {

/// A command line that only names a program and its arguments. Starting it without bash takes a third of
/// the time.
class SimpleCommand {
 public:
  /// Nothing if only a shell can tell what `run` means.
  static std::optional<SimpleCommand> parse(std::string_view run);
  /// The words that bash would make. Nothing if that takes more than putting in the values.
  std::optional<std::vector<std::string>> words(const Resolver& resolve) const;

 private:
  struct Piece {
    enum class Kind : std::uint8_t { text, quoted_variable, bare_variable };
    Kind kind = Kind::text;
    std::string text;
  };
  using Word = std::vector<Piece>;

  static bool take_variable(std::string_view& rest, Piece::Kind kind, Word& word);
  static bool take_piece(std::string_view& rest, Word& word);

  std::vector<Word> words_;
};

/// Where bash would find a program. Nothing if it would not, or if that depends on the working folder.
std::optional<std::string> find_program(const std::string& name, std::string_view search_path);

/// `run` under `bash -euo pipefail`. On a stop signal the shell waits for its command, and then exits.
Program in_shell(std::string_view run, int stop_signal);
/// bash with these options and this script.
Program bash(const std::string& options, std::string script);

}  // namespace packrun::node
