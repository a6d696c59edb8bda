#pragma once

#include <optional>
#include <string>
#include <vector>

#include "packrun/jobs/submit.h"

// From what the user typed to the scripts that would be submitted.
namespace packrun {

void print_diagnostics(const Diagnostics& diagnostics, std::ostream& stream);

/// With `text`, that in place of the file's content. Prints its warnings.
Workflow load_for_jobs(const JobOrder& order, const Variables& overrides, std::optional<std::string> text,
                       std::ostream& err);

/// Throws UserError if no scheduler is named or installed.
std::vector<JobShape> shapes_for(const Workflow& workflow, const Demands& demands, const JobOrder& order);

JobScript script_for_shape(const Workflow& workflow, const JobShape& shape, const JobOrder& order);

/// A line for each value, and where it came from.
void print_origins(const Workflow& workflow, const JobShape& shape, std::ostream& err);

/// `packrun VERB WF`, with `--state` if that was given.
std::string command_to_type(const std::string& verb, const JobOrder& order);

}  // namespace packrun
