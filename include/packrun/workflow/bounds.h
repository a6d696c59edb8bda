#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "packrun/base/units.h"

// docs/workflow.md states these. Each is checked before the work that it bounds.
namespace packrun::workflow::bounds {

constexpr std::uint64_t kItems = 50'000'000;   ///< In one set.
constexpr std::uint64_t kTasks = 200'000'000;  ///< In all steps together.
constexpr std::size_t kSteps = 10'000;         ///< And as many item sets.
constexpr Bytes kWorkflowFile = mib(16);
constexpr Bytes kDataFile = gib(1);  ///< A table or a list.
constexpr std::size_t kNesting = 16;
constexpr std::size_t kColumns = 2'000;
constexpr std::size_t kNameLength = 100;
/// Of an id, cell, value or command. Linux takes at most 128K in one argument or variable.
constexpr std::size_t kTextLength = 100'000;
constexpr int kCount = 1'000'000;  ///< CPUs, GPUs, retries and counters.

}  // namespace packrun::workflow::bounds

namespace packrun::workflow {

/// Whether `name` can be a step's, a counter's or a job's, which go into file names and task names.
bool is_plain_name(std::string_view name);
/// Parses a whole number from `least` to bounds::kCount. Throws UserError.
int parse_count(std::string_view text, int least);

}  // namespace packrun::workflow
