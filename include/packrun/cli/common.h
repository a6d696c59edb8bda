#pragma once

#include <string>

#include "packrun/cli/command.h"
#include "packrun/node/capacity.h"
#include "packrun/workflow/load.h"

// Arguments that several commands take.
namespace packrun::cli {

Positional workflow_argument();  ///< `WF`
Option state_option();           ///< `--state DIR`
Option set_option();             ///< `--set NAME=VALUE`
/// `--node-cpus`, `--node-memory` and `--node-gpus`, as `run` and `nodes` take them.
std::vector<Option> capacity_options();

/// Absolute: `--state`, else the folder beside WF.
std::string state_folder(const Arguments& arguments);
Variables overrides(const Arguments& arguments);
node::StatedCapacity stated_capacity(const Arguments& arguments);
/// Loads WF with `--set`, and prints its warnings.
workflow::Workflow load(const Arguments& arguments, std::optional<std::string> text = std::nullopt);

// An option's value, if it was given. A bad one throws a UserError that names the option.
std::optional<int> count_value(const Arguments& arguments, const std::string& name, int least);
std::optional<Bytes> size_value(const Arguments& arguments, const std::string& name);
std::optional<Duration> duration_value(const Arguments& arguments, const std::string& name);

}  // namespace packrun::cli
