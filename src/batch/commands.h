#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "packrun/base/subprocess.h"

namespace packrun::batch {

// Helpers for running a batch system's commands, and for reading their output and its variables.

/// Longer than Slurm's own MessageTimeout of 10 s, so that its error message reaches the user.
constexpr Duration kQueryTimeout = std::chrono::seconds{15};
constexpr Duration kChangeTimeout = std::chrono::seconds{60};

using Words = std::vector<std::string>;
Words operator+(Words first, const Words& second);

/// Empty if the name is not set.
inline std::string value_of(const Environment& environment, std::string_view name) {
  return lookup(environment, name).value_or("");
}
bool mentions(std::string_view text, std::initializer_list<std::string_view> phrases);
bool starts_with_any(std::string_view text, const std::vector<std::string_view>& prefixes);
/// What a failed command said, leaving out the lines that hold one of `harmless`. Empty if it succeeded.
std::string complaint(const CommandResult& result, std::initializer_list<std::string_view> harmless = {});

}  // namespace packrun::batch
