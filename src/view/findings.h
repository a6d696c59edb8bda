#pragma once

#include <optional>
#include <string>
#include <vector>

#include "view/figures.h"

namespace packrun::view {

struct Finding {
  std::string topic;  ///< `Memory used` and its kin, or a step's name.
  std::string text;
  bool notable = false;         ///< Something to change.
  std::optional<double> share;  ///< Used against asked, for a job's topics.
};

/// Lines for one table of the workflow file.
struct Settings {
  std::string table;  ///< `[steps.segment]`
  std::vector<std::string> lines;
  bool notable = false;
};

struct Advice {
  std::vector<Finding> findings;  ///< Those on jobs come first.
  std::vector<Settings> settings;
  std::vector<std::string> jobs;  ///< The ids of those that it is worked out from.
};

Advice advise(const Figures& figures, const store::History& history);

}  // namespace packrun::view
