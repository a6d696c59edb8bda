#include "cli/common/job_options.h"

#include <iostream>

#include "packrun/base/files.h"

namespace packrun::cli {

std::vector<Option> job_options() {
  std::vector<Option> options{{"--job", "Only this shape: the NAME of [jobs.NAME], or default", "NAME"},
                              site_option()};
  for (const submit::JobKey& key : submit::job_keys()) {
    options.push_back(
        {flag_for(key.name), key.help, key.value_name, key.list ? Option::Repeat::yes : Option::Repeat::no});
  }
  return concat({options, selection_options(), {set_option(), state_option()}});
}

submit::SubmitOptions submit_options(const Arguments& arguments) {
  submit::SubmitOptions options{.file = arguments.text("WF"),
                                .state_folder = state_folder(arguments),
                                .state_is_stated = arguments.has("--state"),
                                .overrides = overrides(arguments),
                                .selection = selection(arguments),
                                .shape = arguments.text("--job"),
                                .environment = current_environment(),
                                .program = own_executable()};
  for (const submit::JobKey& key : submit::job_keys())
    override_settings(options.flags, arguments, {key.name});
  if (const auto site = arguments.value("--site")) options.site = workflow::load_site(*site);
  return options;
}

submit::OutputStreams standard_streams() { return {std::cout << std::unitbuf, std::cerr}; }

}  // namespace packrun::cli
