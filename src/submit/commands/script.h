#pragma once

#include <optional>
#include <string>
#include <vector>

#include "packrun/submit/submit.h"

// From what the user typed to the scripts that would be submitted.
namespace packrun::submit {

void print_diagnostics(const Diagnostics& diagnostics, std::ostream& stream);

/// With `text`, that in place of the file's content. Prints its warnings.
workflow::Workflow load_for_jobs(const SubmitOptions& options, const Variables& overrides,
                                 std::optional<std::string> text, std::ostream& err);

/// Throws UserError if no scheduler is named or installed.
std::vector<JobShape> shapes_for(const workflow::Workflow& workflow, const StepDemands& demands,
                                 const SubmitOptions& options);

batch::JobScript script_for_shape(const workflow::Workflow& workflow, const JobShape& shape,
                                  const SubmitOptions& options);

/// A line for each value, and where it came from.
void print_origins(const workflow::Workflow& workflow, const JobShape& shape, std::ostream& err);

/// `packrun VERB WF`, with `--state` if that was given.
std::string command_to_type(const std::string& verb, const SubmitOptions& options);

}  // namespace packrun::submit
