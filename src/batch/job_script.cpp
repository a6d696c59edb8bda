#include "packrun/batch/job_script.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "batch/systems.h"
#include "packrun/base/text.h"
#include "packrun/batch/sbatch_variables.h"

namespace packrun::batch {
namespace {

using Lines = std::vector<std::string>;
using std::chrono::ceil;
using std::chrono::minutes;
using std::chrono::seconds;

std::string prefix_of(const std::string& scheduler) { return scheduler == "slurm" ? "#SBATCH" : "#PBS"; }

std::string_view without_prefix(const std::string& scheduler, std::string_view directive) {
  directive = trim(directive);
  const std::string prefix = prefix_of(scheduler);
  return directive.starts_with(prefix) ? trim(directive.substr(prefix.size())) : directive;
}

bool is_letter_or_digit(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; }

/// One word of a directive. Both schedulers read quotes, but inside them sbatch takes a backslash as an
/// escape and qsub does not, so backslashes and quotes are escaped outside them.
std::string word(std::string_view text) {
  if (!mentions(shell_quote(text), {"'"})) return std::string(text);
  std::string quoted = "\"";
  for (const char c : text) quoted += c == '"' || c == '\\' ? fmt::format(R"("\{}")", c) : std::string(1, c);
  return quoted + '"';
}

/// PBS takes few characters in a name, old versions only 15, and the name becomes that of a file.
std::string plain_name(std::string name, const std::string& scheduler) {
  std::ranges::replace_if(
      name, [](char c) { return !is_letter_or_digit(c) && c != '-' && c != '.'; }, '_');
  if (name.empty() || std::isalpha(static_cast<unsigned char>(name.front())) == 0) name.insert(0, "job-");
  return name.substr(0, scheduler == "torque" ? 15 : 64);
}

/// Rounded up to a mebibyte, since `0G` would be the whole node.
std::string size_text(Bytes size, std::string_view mega, std::string_view giga) {
  const std::int64_t count = std::max<std::int64_t>((size + mib(1) - Bytes{1}).count() >> 20, 1);
  return count % 1024 == 0 ? fmt::format("{}{}", count / 1024, giga) : fmt::format("{}{}", count, mega);
}

std::string clock_text(seconds time) {
  return fmt::format("{:02}:{:02}:{:02}", time.count() / 3600, time.count() / 60 % 60, time.count() % 60);
}

std::string slurm_output_pattern(const std::string& folder) {
  // One backslash anywhere makes Slurm drop it and expand nothing.
  if (mentions(folder, {"\\"})) {
    throw UserError(fmt::format("Slurm cannot write to '{}', since it has a backslash", folder),
                    "choose another `log_dir`");
  }
  std::string pattern;
  for (const char c : folder) pattern += c == '%' ? "%%" : std::string(1, c);
  return pattern + "/%x-%j.out";
}

Lines slurm_lines(const JobRequest& job, const std::string& name) {
  Lines lines{"--job-name=" + name};
  if (!job.account.empty()) lines.push_back("--account=" + word(job.account));
  if (!job.queue.empty()) lines.push_back("--partition=" + word(job.queue));
  if (job.time) lines.push_back("--time=" + clock_text(ceil<minutes>(*job.time)));
  lines.push_back(fmt::format("--nodes={}", job.nodes));
  lines.emplace_back("--ntasks-per-node=1");
  lines.push_back(fmt::format("--cpus-per-task={}", job.node.cpus));
  if (job.memory == MemoryAsk::size) lines.push_back("--mem=" + size_text(job.node.memory, "M", "G"));
  if (job.memory == MemoryAsk::all) lines.emplace_back("--mem=0");
  if (job.node.gpus > 0) {
    const std::string type = job.gpu_type.empty() ? "" : job.gpu_type + ":";
    lines.push_back("--gres=" + word(fmt::format("gpu:{}{}", type, job.node.gpus)));
  }
  if (job.nodes > 1) lines.emplace_back("--no-kill");
  if (!job.log_dir.empty()) lines.push_back("--output=" + word(slurm_output_pattern(job.log_dir)));
  lines.emplace_back("--open-mode=append");
  return lines;
}

Lines openpbs_resources(const JobRequest& job) {
  std::string select = fmt::format("-l select={}:ncpus={}", job.nodes, job.node.cpus);
  if (job.memory == MemoryAsk::size) select += ":mem=" + size_text(job.node.memory, "mb", "gb");
  if (job.node.gpus > 0) select += fmt::format(":ngpus={}", job.node.gpus);
  Lines lines{select + ":mpiprocs=1"};
  if (job.memory == MemoryAsk::all) {
    lines.emplace_back("-l place=scatter:exclhost");
  } else if (job.nodes > 1) {
    lines.emplace_back("-l place=scatter");
  }
  if (job.node.gpus > 0 && !job.gpu_type.empty()) lines.push_back("-l gpu_type=" + word(job.gpu_type));
  return lines;
}

Lines torque_resources(const JobRequest& job) {
  std::string nodes = fmt::format("-l nodes={}:ppn={}", job.nodes, job.node.cpus);
  if (job.node.gpus > 0) nodes += fmt::format(":gpus={}", job.node.gpus);
  if (job.node.gpus > 0 && !job.gpu_type.empty()) nodes += ":" + word(job.gpu_type);
  Lines lines{nodes};
  // For the whole job. `pmem` would hold each process to one core's share.
  if (job.memory == MemoryAsk::size)
    lines.push_back("-l mem=" + size_text(job.node.memory * job.nodes, "mb", "gb"));
  if (job.memory == MemoryAsk::all) lines.emplace_back("-n");
  return lines;
}

Lines pbs_lines(const JobRequest& job, const std::string& name) {
  Lines lines{"-N " + name};
  if (!job.account.empty()) lines.push_back("-A " + word(job.account));
  if (!job.queue.empty()) lines.push_back("-q " + word(job.queue));
  for (auto& line : job.scheduler == "torque" ? torque_resources(job) : openpbs_resources(job)) {
    lines.push_back(std::move(line));
  }
  if (job.time) lines.push_back("-l walltime=" + clock_text(ceil<seconds>(*job.time)));
  lines.emplace_back("-j oe");
  if (!job.log_dir.empty()) lines.push_back("-o " + word(job.log_dir + "/"));
  lines.emplace_back("-V");
  return lines;
}

Lines own_lines(const JobRequest& job, const std::string& name) {
  return job.scheduler == "slurm" ? slurm_lines(job, name) : pbs_lines(job, name);
}

std::string slurm_key(std::string_view option) {
  const std::string name = slurm::option_name(option);
  if (name == "mem" || name.starts_with("mem-per-")) return "mem";
  if (name == "gpus" || name.starts_with("gpus-per-")) return "gres";
  if (name == "ntasks") return "ntasks-per-node";
  return name == "cpus-per-gpu" ? "cpus-per-task" : name;
}

Lines pbs_keys(const std::string& scheduler, std::string_view directive) {
  Lines keys;
  bool resources = false;
  for (auto text : words(directive)) {
    if (text.starts_with('-')) {
      resources = text.starts_with("-l");
      if (!resources) keys.emplace_back(text.substr(0, 2));
      text.remove_prefix(std::min<std::size_t>(2, text.size()));
    }
    if (!resources || text.empty()) continue;
    for (const auto resource : split(text, ',')) {
      const auto name = split(resource, '=').front();
      keys.emplace_back(name == "pmem" ? "mem" : name == "nodes" && scheduler == "pbs" ? "select" : name);
    }
  }
  return keys;
}

bool share_a_key(const std::string& scheduler, std::string_view a, std::string_view b) {
  const Lines first = directive_keys(scheduler, a);
  const Lines second = directive_keys(scheduler, b);
  return std::find_first_of(first.begin(), first.end(), second.begin(), second.end()) != first.end();
}

bool is_omitted(const JobRequest& job, std::string_view line) {
  return std::ranges::any_of(
      job.omit_directives, [&](const std::string& entry) { return share_a_key(job.scheduler, line, entry); });
}

/// Slurm adds up `--gres` of other kinds only within one option, so ours joins the user's.
bool merge_gres(const std::string& ours, std::string& theirs) {
  const auto at = theirs.find("--gres=");
  if (!ours.starts_with("--gres=") || at == std::string::npos || mentions(theirs, {"gpu"})) return false;
  theirs.replace(at, std::string_view("--gres=").size(), ours + ",");
  return true;
}

Lines header(const JobRequest& job, const std::string& name, Diagnostics& warnings) {
  Lines theirs;
  for (const auto& line : job.directives) theirs.emplace_back(without_prefix(job.scheduler, line));
  Lines lines;
  for (const auto& ours : own_lines(job, name)) {
    if (is_omitted(job, ours)) continue;
    const auto other = std::ranges::find_if(
        theirs, [&](const auto& line) { return share_a_key(job.scheduler, ours, line); });
    if (other == theirs.end()) {
      lines.push_back(ours);
    } else if (!merge_gres(ours, *other)) {
      warnings.push_back({.problem = fmt::format("the directive `{}` takes the place of `{}`", *other, ours),
                          .severity = Severity::warning});
    }
  }
  lines.insert(lines.end(), theirs.begin(), theirs.end());
  for (auto& line : lines) line = fmt::format("{} {}", prefix_of(job.scheduler), line);
  return lines;
}

/// The run holds itself to what the scheduler was not told.
void add_run_limits(const JobRequest& job, Lines& command) {
  const bool slurm = job.scheduler == "slurm";
  const bool torque = job.scheduler == "torque";
  const auto add = [&](const char* flag, std::string value) {
    command.emplace_back(flag);
    command.push_back(std::move(value));
  };
  if (job.memory == MemoryAsk::size && is_omitted(job, slurm ? "--mem" : torque ? "-l mem" : "-l select")) {
    add("--node-memory", size_text(job.node.memory, "M", "G"));
  }
  if (job.time && (is_omitted(job, slurm ? "--time" : "-l walltime") ||
                   (slurm && ceil<minutes>(*job.time) != *job.time))) {
    add("--time", clock_text(ceil<seconds>(*job.time)));
  }
}

}  // namespace

std::vector<std::string> directive_keys(const std::string& scheduler, std::string_view directive) {
  directive = without_prefix(scheduler, directive);
  if (scheduler != "slurm") return pbs_keys(scheduler, directive);
  Lines keys;
  for (const auto text : words(directive)) {
    if (text.starts_with('#')) break;
    if (std::string key = slurm_key(text); !key.empty()) keys.push_back(std::move(key));
  }
  return keys;
}

void check_one_line(std::string_view what, std::string_view text) {
  if (printable(text) == text) return;
  throw UserError(fmt::format("{} '{}' has a newline or another character that a job script cannot hold",
                              what, printable(text)),
                  "use plain text on one line");
}

void check_directives(const std::string& scheduler, const std::vector<std::string>& directives) {
  std::int64_t memory_flags = 0;
  for (const auto& line : directives) {
    check_one_line("the directive", line);
    const auto text = without_prefix(scheduler, line);
    if (!text.starts_with('-') || (scheduler != "slurm" && text.starts_with("--"))) {
      throw UserError(fmt::format("'{}' is not a directive for {}", line, scheduler),
                      fmt::format("write an option, such as \"{}\"; shell lines go in `prologue`",
                                  scheduler == "slurm" ? "--qos=long" : "-m ae"));
    }
    const Lines keys = directive_keys(scheduler, line);
    memory_flags += std::count(keys.begin(), keys.end(), "mem");
  }
  if (memory_flags > 1)
    throw UserError("the directives ask for memory twice, which Slurm refuses", "keep one");
}

void check_omissions(const std::string& scheduler, const std::vector<std::string>& omissions) {
  JobRequest full{.scheduler = scheduler,
                  .account = "a",
                  .queue = "q",
                  .time = minutes{1},
                  .nodes = 2,
                  .node = {1, gib(1), 1},
                  .memory = MemoryAsk::size,
                  .gpu_type = "t",
                  .log_dir = "/"};
  Lines known = own_lines(full, "n");
  if (scheduler == "torque") known.emplace_back("-n");
  for (auto& line : known)
    line = line.substr(0, line.starts_with("-l") ? line.find('=') : line.find_first_of("= "));
  for (const auto& entry : omissions) {
    const auto matches = [&](const std::string& line) { return share_a_key(scheduler, line, entry); };
    if (std::ranges::any_of(known, matches)) continue;
    throw UserError(
        fmt::format("packrun writes no '{}' for {}, so it cannot be omitted", printable(entry), scheduler),
        "name one of " + join(known, ", "));
  }
}

JobScript job_script(const JobRequest& request, const std::string& job_name, const std::string& folder,
                     std::vector<std::string> command) {
  check_one_line("the job's name", job_name);
  check_one_line("the folder", folder);
  add_run_limits(request, command);
  for (auto& text : command) {
    check_one_line("the argument", text);
    text = shell_quote(text);
  }
  JobScript script;
  const Lines directives = header(request, plain_name(job_name, request.scheduler), script.warnings);
  script.text =
      fmt::format("#!/bin/bash\n{}\n\ncd {} || exit\n", join(directives, "\n"), shell_quote(folder));
  // PBS starts the script from a login shell, whose profile may reset PATH in spite of -V.
  if (request.scheduler != "slurm" && !is_omitted(request, "-V")) script.text += "PATH=$PBS_O_PATH:$PATH\n";
  for (const auto& line : request.prologue) script.text += line.ends_with('\n') ? line : line + '\n';
  script.text += fmt::format("exec {}\n", join(command, " "));
  return script;
}

}  // namespace packrun::batch
