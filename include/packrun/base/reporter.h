#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "packrun/base/error.h"

namespace packrun {

/// Collects the diagnostics of one file. After a hundred of a severity, it says so once and drops the rest.
class Reporter {
 public:
  Reporter(std::string file, Diagnostics& diagnostics) : file_(std::move(file)), diagnostics_(&diagnostics) {}

  void error(std::uint32_t line, std::string problem, std::string fix = {});
  void warn(std::uint32_t line, std::string problem, std::string fix = {});
  /// Adds an error's diagnostics. Those that name no file go to `line`, with `about` before them.
  void add(const UserError& error, std::uint32_t line, std::string_view about);

  /// How many errors were reported, dropped ones included.
  std::size_t errors() const { return errors_; }
  /// Whether further errors would be dropped.
  bool full() const;

 private:
  void add(Diagnostic diagnostic);

  std::string file_;
  Diagnostics* diagnostics_;
  std::size_t errors_ = 0;
  std::size_t warnings_ = 0;
};

/// A user's text in a message: in quotes, safe for a terminal, and cut short if it is long.
std::string excerpt(std::string_view text);
/// "did you mean `memory`?", or else the choices, which `plural` names.
std::string suggest(std::string_view word, const std::vector<std::string>& choices, std::string_view plural);

}  // namespace packrun
