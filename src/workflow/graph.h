#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "packrun/workflow/workflow.h"
#include "workflow/entries.h"

namespace packrun::workflow {

/// The tables of the sets and steps, in the order of Workflow::sets and Workflow::steps.
struct GraphTables {
  std::vector<Entries> sets;
  std::vector<Entries> steps;
};

/// Makes the workflow's sets and steps with their names, order and links: `per`, `each` and `after`.
/// Links that are wrong are reported and left out.
GraphTables read_graph(const Entries& top, Workflow& workflow);

/// `set` and those above it through `per`, nearest first.
std::vector<SetId> lineage(const Workflow& workflow, SetId set);

/// The places in `known` of the names under `key`. Others are reported; `noun` says what they should be.
std::vector<std::size_t> find_names(const Entries& entries, std::string_view key,
                                    const std::vector<std::string>& known, std::string_view noun);

}  // namespace packrun::workflow
