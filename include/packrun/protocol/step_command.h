#pragma once

#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "packrun/base/environment.h"
#include "packrun/base/units.h"

namespace packrun::protocol {

/// What a node needs in order to run a step's tasks. Values are as written, not yet expanded.
struct StepCommand {
  std::string name;
  std::string run;
  std::string setup;
  std::string finally;
  Variables env;
  std::string workdir;
  std::string log;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<std::string> code;
  bool code_is_default = false;  ///< `code` holds the words of `run` that may be scripts.
  bool compare_outputs = false;
  bool fresh_outputs = false;
  bool scratch = false;
  bool resumable = false;
  bool persistent = false;
  int stop_signal = SIGTERM;
  std::optional<Duration> stop_grace;

  PACKRUN_FIELDS(name, run, setup, finally, env, workdir, log, inputs, outputs, code, code_is_default,
                 compare_outputs, fresh_outputs, scratch, resumable, persistent, stop_signal, stop_grace)
};

}  // namespace packrun::protocol
