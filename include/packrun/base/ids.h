#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <string>
#include <type_traits>

#include "packrun/base/fields.h"

// Strong types for identifiers, so that one kind cannot be passed for another.
namespace packrun {

enum class SetId : std::uint32_t {};   ///< An index into Workflow::sets.
enum class StepId : std::uint32_t {};  ///< An index into Workflow::steps.
enum class NodeId : std::uint32_t {};  ///< A node of this run; the master's is 0.
enum class SlotId : std::uint32_t {};  ///< A reservation on a node. Never reused within a run.
enum class RunId : std::uint64_t {};   ///< Random, so that runs need not agree on it.

RunId random_run_id();
/// Sixteen hexadecimal digits.
std::string to_string(RunId run);

/// A task within one run. Across runs a task is known by its name.
struct TaskId {
  StepId step{};
  std::uint32_t index = 0;

  auto operator<=>(const TaskId&) const = default;
  PACKRUN_FIELDS(step, index)
};

template <class Id>
requires std::is_enum_v<Id>
constexpr std::size_t index_of(Id id) { return static_cast<std::size_t>(id); }

template <class Id>
requires std::is_enum_v<Id>
constexpr Id id_at(std::size_t index) { return static_cast<Id>(index); }

}  // namespace packrun
