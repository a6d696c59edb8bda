#include "workflow/keys.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <string_view>

#include "packrun/base/text.h"
#include "workflow/report.h"

namespace packrun::workflow {
namespace {

using Pair = std::pair<std::string_view, std::string_view>;

/// What other runners and the schedulers call our keys.
constexpr std::array<Pair, 29> kOtherWords{
    {{"mem", "memory"},         {"ram", "memory"},      {"mem_mb", "memory"},    {"mem", "node_memory"},
     {"memory", "node_memory"}, {"cpus", "node_cpus"},  {"gpus", "node_gpus"},   {"threads", "cpus"},
     {"cores", "cpus"},         {"command", "run"},     {"cmd", "run"},          {"shell", "run"},
     {"script", "run"},         {"foreach", "each"},    {"for_each", "each"},    {"items", "each"},
     {"needs", "after"},        {"depends", "after"},   {"depends_on", "after"}, {"walltime", "time"},
     {"retry", "retries"},      {"cwd", "workdir"},     {"partition", "queue"},  {"project", "account"},
     {"tasks", "steps"},        {"environment", "env"}, {"csv", "table"},        {"tsv", "table"},
     {"values", "list"}}};

bool has_key(Section section, std::string_view key) {
  const auto& keys = keys_of(section);
  return std::find(keys.begin(), keys.end(), key) != keys.end();
}

}  // namespace

const std::vector<std::string>& keys_of(Section section) {
  static const auto all = [] {
    const auto list = [](std::string_view text) {
      const auto names = words(text);
      return std::vector<std::string>(names.begin(), names.end());
    };
    const std::string job =
        "scheduler account queue time nodes node_cpus node_memory node_gpus gpu_type directives "
        "omit_directives prologue launcher interface log_dir scratch_dir max_resubmits queue_ahead";
    return std::map<Section, std::vector<std::string>>{
        {Section::top, list("name setup env limits max_failures logs items steps job jobs")},
        {Section::items,
         list("glob table list range lines bids chunks id sessions participants include exclude "
              "include_file exclude_file where after per")},
        {Section::chunks, list("shape size file dataset")},
        {Section::step,
         list("run each after when finally cpus gpus memory memory_hint max_memory gpu_memory time timeout "
              "retries inputs outputs uses setup env workdir log scratch stagger resumable stop_signal "
              "stop_grace persistent")},
        {Section::job, list(job)},
        {Section::named_job, list(job + " steps")}};
  }();
  return all.at(section);
}

std::string fix_for_unknown_key(const std::string& key, Section section) {
  for (const auto& [theirs, ours] : kOtherWords) {
    if (lower(key) == theirs && has_key(section, ours)) return fmt::format("did you mean `{}`?", ours);
  }
  constexpr std::array<std::pair<Section, std::string_view>, 4> homes{
      {{Section::step, "in a [steps.NAME] table"},
       {Section::top, "at the top of the file, above the first [table]"},
       {Section::items, "in an [items.NAME] table"},
       {Section::job, "in the [job] table"}}};
  if (!closest(key, keys_of(section))) {
    for (const auto& [home, place] : homes) {
      if (has_key(home, key)) return fmt::format("`{}` belongs {}", key, place);
    }
  }
  return suggest(key, keys_of(section), "keys");
}

}  // namespace packrun::workflow
