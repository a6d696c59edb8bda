#pragma once

#include <string>

#include "packrun/workflow/load.h"

/// A workflow from text that needs no files. Each step gets a `run`, since none is ever started.
inline packrun::workflow::Workflow workflow_from(std::string text) {
  for (auto at = text.find("[steps."); at != std::string::npos; at = text.find("[steps.", at + 1)) {
    text.insert(text.find(']', at) + 1, "\nrun = 'true'");
  }
  packrun::Diagnostics warnings;
  return packrun::workflow::load_workflow("/study.toml", {.text = text}, warnings);
}
