#include <fmt/core.h>

#include <cstdio>
#include <optional>
#include <string_view>
#include <vector>

#include "packrun/base/text.h"
#include "simulation.h"

namespace {

struct Options {
  std::int64_t first = 1;
  std::int64_t seeds = 2000;
  bool story = false;
};

std::optional<Options> parse(const std::vector<std::string_view>& words) {
  Options options;
  for (std::size_t at = 0; at < words.size(); at += 2) {
    const auto number = at + 1 < words.size() ? packrun::parse_integer(words[at + 1]) : std::nullopt;
    if (!number || *number < 1) return std::nullopt;
    if (words[at] == "--seeds") {
      options.seeds = *number;
    } else if (words[at] == "--first") {
      options.first = *number;
    } else if (words[at] == "--story") {
      options = {.first = *number, .seeds = 1, .story = true};
    } else {
      return std::nullopt;
    }
  }
  return options;
}

}  // namespace

int main(int argc, char** argv) {
  using namespace packrun::faults;
  const auto options = parse({argv + 1, argv + argc});
  if (!options) {
    fmt::print(stderr, "usage: {0} [--first SEED] [--seeds COUNT]\n       {0} --story SEED\n", argv[0]);
    return 2;
  }
  StoryPrinter print;
  if (options->story) print = [](std::string_view line) { fmt::print("{}\n", line); };

  Coverage coverage;
  int failures = 0;
  for (std::int64_t count = 0; count < options->seeds; ++count) {
    const auto seed = static_cast<std::uint64_t>(options->first) + static_cast<std::uint64_t>(count);
    // Before it runs, so that a crash or a hang can be traced too.
    fmt::print(stderr, "\rseed {} ", seed);
    if (const auto violation = run_seed(seed, coverage, PlantedFault::none, print)) {
      fmt::print("seed {} failed: {}\n", seed, violation->detail);
      (void)std::fflush(stdout);
      ++failures;
    }
  }
  fmt::print(stderr, "\n");
  for (const auto& [what, count] : coverage) fmt::print("{:9} {}\n", count, what);
  fmt::print("{} of {} seeds from {} failed\n", failures, options->seeds, options->first);
  if (failures > 0) fmt::print("To see what happened: {} --story SEED\n", argv[0]);
  return failures > 0 ? 1 : 0;
}
