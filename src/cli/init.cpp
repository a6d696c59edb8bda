#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>

#include "cli/common/output.h"
#include "packrun/base/files.h"
#include "packrun/base/owned.h"
#include "packrun/base/text.h"
#include "packrun/workflow/load.h"

namespace packrun::cli {
namespace {

constexpr const char* kDefaultTemplate = "workflow";

const workflow::Template& template_named(std::string_view name) {
  std::vector<std::string> names;
  for (const auto& known : workflow::templates()) {
    if (name == known.name || name == std::string(known.name) + ".toml") return known;
    names.emplace_back(known.name);
  }
  const auto guess = closest(name, names);
  throw UserError(fmt::format("there is no template '{}'", printable(name)),
                  guess ? fmt::format("did you mean `{}`?", *guess)
                        : fmt::format("the templates are: {}; to name the file, use -o", join(names, ", ")));
}

void write_new_workflow(const std::string& file, std::string_view text) {
  Fd out(open(file.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!out && errno == EEXIST) {
    throw UserError(fmt::format("'{}' exists already", printable(file)),
                    "remove it, or name another file with -o");
  }
  const bool created = static_cast<bool>(out);
  if (created && write_all(out.get(), text) && out.close()) return;
  const std::string why = describe_errno(errno);
  if (created) unlink(file.c_str());
  throw UserError(fmt::format("cannot write '{}': {}", printable(file), why), "name another place with -o");
}

ExitStatus init(const Arguments& arguments) {
  if (arguments.has("--list")) {
    for (const auto& known : workflow::templates()) {
      print_result(fmt::format("{:<10}{}\n", known.name, split(known.text, '\n').front().substr(1)));
    }
    return ExitStatus::ok;
  }
  const workflow::Template& chosen = template_named(arguments.value("TEMPLATE").value_or(kDefaultTemplate));
  const std::string file = arguments.value("--output").value_or(std::string(chosen.name) + ".toml");
  if (file == "-") {
    print_result(chosen.text);
    return ExitStatus::ok;
  }
  write_new_workflow(file, chosen.text);
  const bool runs_as_it_is = chosen.name == kDefaultTemplate;
  fmt::print(stderr, "Wrote {}. {}: packrun {} {}\n", printable(file),
             runs_as_it_is ? "Try it" : "Fill in its [env], then", runs_as_it_is ? "run" : "check",
             printable(shell_quote(file)));
  return ExitStatus::ok;
}

const Registration kInit([] {
  return Command{
      .name = "init",
      .summary = "Write a commented workflow to start from",
      .positionals = {{"TEMPLATE", "One of those that --list shows (default: workflow)", false}},
      .options = {{"-o,--output", "The file to write, or - to print it (default: TEMPLATE.toml)", "FILE"},
                  {"--list", "List the templates"}},
      .run = init};
});

}  // namespace
}  // namespace packrun::cli
