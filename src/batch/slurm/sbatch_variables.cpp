#include "packrun/batch/sbatch_variables.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "packrun/base/text.h"

namespace packrun::batch::slurm {
namespace {

std::vector<std::string> variables_for(const std::string& option) {
  if (option == "mem" || option.starts_with("mem-per-")) {
    return {"SBATCH_MEM_PER_NODE", "SBATCH_MEM_PER_CPU", "SBATCH_MEM_PER_GPU"};
  }
  if (option == "gres" || option.starts_with("gpus")) {
    return {"SBATCH_GRES", "SBATCH_GPUS", "SBATCH_GPUS_PER_NODE", "SBATCH_GPUS_PER_TASK"};
  }
  if (option == "time") return {"SBATCH_TIMELIMIT"};
  if (option == "array") return {"SBATCH_ARRAY_INX"};
  std::string name = "SBATCH_" + option;
  for (char& c : name) c = c == '-' ? '_' : static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return {name};
}

}  // namespace

std::string option_name(std::string_view word) {
  if (word.starts_with("--")) return std::string(split(word.substr(2), '=').front());
  constexpr std::array<std::pair<std::string_view, std::string_view>, 14> kShort{{{"-A", "account"},
                                                                                  {"-a", "array"},
                                                                                  {"-C", "constraint"},
                                                                                  {"-c", "cpus-per-task"},
                                                                                  {"-e", "error"},
                                                                                  {"-G", "gpus"},
                                                                                  {"-J", "job-name"},
                                                                                  {"-k", "no-kill"},
                                                                                  {"-N", "nodes"},
                                                                                  {"-n", "ntasks"},
                                                                                  {"-o", "output"},
                                                                                  {"-p", "partition"},
                                                                                  {"-q", "qos"},
                                                                                  {"-t", "time"}}};
  for (const auto& [letter, name] : kShort) {
    if (word.starts_with(letter)) return std::string(name);
  }
  return {};
}

std::vector<std::string> overriding_variables(std::string_view script, const Environment& environment) {
  std::vector<std::string> names;
  for (const auto line : split(script, '\n')) {
    if (!line.starts_with("#SBATCH")) continue;
    for (const auto word : words(line)) {
      for (auto& name : variables_for(option_name(word))) {
        if (!environment.contains(name) || std::count(names.begin(), names.end(), name) > 0) continue;
        names.push_back(std::move(name));
      }
    }
  }
  return names;
}

}  // namespace packrun::batch::slurm
