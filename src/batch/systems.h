#pragma once

#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "packrun/base/subprocess.h"
#include "packrun/batch/batch_system.h"

namespace packrun::batch {

std::unique_ptr<BatchSystem> make_slurm(const Environment& environment);
/// `dialect` is `pbs` or `torque`.
std::unique_ptr<BatchSystem> make_pbs(const std::string& dialect, const Environment& environment);

/// Longer than Slurm's own MessageTimeout of 10 s, so that its words reach the user.
constexpr Duration kQueryTimeout = std::chrono::seconds{15};
constexpr Duration kChangeTimeout = std::chrono::seconds{60};

bool mentions(std::string_view text, std::initializer_list<std::string_view> phrases);
bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> prefixes);
/// What a failed command said, leaving out the lines that hold one of `harmless`. Empty if it succeeded.
std::string complaint(const CommandResult& result, std::initializer_list<std::string_view> harmless = {});

}  // namespace packrun::batch
