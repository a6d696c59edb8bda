#include "packrun/cli/common.h"

#include <fmt/core.h>

#include <filesystem>

#include "packrun/base/text.h"
#include "packrun/store/state_folder.h"

namespace packrun::cli {
namespace {

template <class Parse>
auto parsed_value(const Arguments& arguments, const std::string& name, Parse parse)
    -> std::optional<decltype(parse(""))> {
  const auto text = arguments.value(name);
  if (!text) return std::nullopt;
  try {
    return parse(*text);
  } catch (const UserError& error) {
    Diagnostic diagnostic = error.diagnostics().front();
    diagnostic.file = name;
    throw UserError({diagnostic});
  }
}

}  // namespace

Positional workflow_argument() { return {"WF", "The workflow file"}; }

Option state_option() {
  return {"--state", "The state folder (default: NAME.packrun beside NAME.toml)", Option::Kind::value, "DIR"};
}

Option set_option() { return {"--set", "Override a value of [env]", Option::Kind::repeated, "NAME=VALUE"}; }

std::vector<Option> capacity_options() {
  return {{"--node-cpus", "CPUs on each node, in place of what is detected", Option::Kind::value, "N"},
          {"--node-memory", "Memory on each node, packrun's own included", Option::Kind::value, "SIZE"},
          {"--node-gpus", "GPUs on each node", Option::Kind::value, "N"}};
}

std::string state_folder(const Arguments& arguments) {
  const auto stated = arguments.value("--state");
  if (stated && stated->empty())
    throw UserError("--state is empty", "name a folder, or leave the option out");
  const std::string folder =
      stated ? *stated : store::default_state_folder(arguments.value("WF").value_or(""));
  return std::filesystem::absolute(folder).lexically_normal().string();
}

Variables overrides(const Arguments& arguments) {
  Variables variables;
  for (const auto& text : arguments.values("--set")) {
    const auto equals = text.find('=');
    if (equals == 0 || equals == std::string::npos) {
      throw UserError(fmt::format("--set '{}' is not NAME=VALUE", printable(text)),
                      "write --set DATA=/some/path");
    }
    variables.emplace_back(text.substr(0, equals), text.substr(equals + 1));
  }
  return variables;
}

node::StatedCapacity stated_capacity(const Arguments& arguments) {
  return {.cpus = count_value(arguments, "--node-cpus", 1),
          .memory = size_value(arguments, "--node-memory"),
          .gpus = count_value(arguments, "--node-gpus", 0)};
}

workflow::Workflow load(const Arguments& arguments, std::optional<std::string> text) {
  Diagnostics warnings;
  const workflow::LoadOptions options{
      .overrides = overrides(arguments), .environment = current_environment(), .text = std::move(text)};
  workflow::Workflow workflow =
      workflow::load_workflow(arguments.value("WF").value_or(""), options, warnings);
  for (const auto& warning : warnings) fmt::print(stderr, "{}\n", to_string(warning));
  return workflow;
}

std::optional<int> count_value(const Arguments& arguments, const std::string& name, int least) {
  return parsed_value(arguments, name, [&](std::string_view text) {
    constexpr int kMost = 1'000'000;
    const auto number = parse_integer(text);
    if (!number || *number < least || *number > kMost) {
      throw UserError(fmt::format("'{}' is not a usable count", printable(text)),
                      fmt::format("give a whole number from {} to {}", least, kMost));
    }
    return static_cast<int>(*number);
  });
}

std::optional<Bytes> size_value(const Arguments& arguments, const std::string& name) {
  return parsed_value(arguments, name, parse_size);
}

std::optional<Duration> duration_value(const Arguments& arguments, const std::string& name) {
  return parsed_value(arguments, name, parse_duration);
}

}  // namespace packrun::cli
