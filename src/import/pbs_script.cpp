#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "import/array_script.h"
#include "import/toml_writer.h"
#include "packrun/base/ranges.h"
#include "packrun/base/text.h"
#include "packrun/workflow/bounds.h"

namespace packrun::import {
namespace {

/// A bare number is bytes, and `w` is a word of eight.
Bytes qsub_size(const std::string& text) {
  if (parse_integer(text)) return parse_size(text + "B");
  return lower(text).ends_with('w') ? parse_size(text.substr(0, text.size() - 1) + "B") * 8
                                    : parse_size(text);
}

/// `[[[D:]H:]M:]S`
Duration qsub_time(const std::string& text) {
  const auto fields = split(text, ':');
  constexpr std::string_view kUnits = "dhms";
  std::string spelled;
  for (std::size_t i = 0; i < fields.size() && fields.size() <= kUnits.size(); ++i) {
    spelled.append(fields[i]) += kUnits[kUnits.size() - fields.size() + i];
  }
  try {
    return parse_duration(spelled);
  } catch (const UserError&) {
    throw UserError(fmt::format("{} is not a PBS duration", excerpt(text)), "write one like 02:00:00");
  }
}

std::pair<std::string, std::string> name_and_value(std::string_view text) {
  const auto name = text.substr(0, text.find('='));
  return {std::string(trim(name)), std::string(trim(text.substr(std::min(name.size() + 1, text.size()))))};
}

class PbsReader {
 public:
  explicit PbsReader(Reporter& report) : report_(report) {}

  void add(const Directive& directive) {
    constexpr std::string_view kWithoutValue = "VhzIXf";
    line_ = directive.line;
    const auto& given = directive.words;
    for (std::size_t at = 0; at < given.size(); ++at) {
      const std::string flag = given[at].starts_with('-') ? given[at].substr(0, 2) : given[at];
      std::string value = given[at].substr(flag.size());
      if (value.empty() && flag.size() == 2 && kWithoutValue.find(flag[1]) == std::string_view::npos &&
          at + 1 < given.size()) {
        value = given[++at];
      }
      try {
        add_option(flag, value);
      } catch (const UserError& error) {
        report_.add(error, line_, printable(flag));
      }
    }
  }

  ArrayScript finish() {
    try {
      if (!script_.memory) script_.memory = total_memory(process_memory_, script_.cpus);
    } catch (const UserError& error) {
      report_.add(error, 0, "pmem");
    }
    // Torque adds the index to the name itself.
    if (script_.scheduler == "torque" && !script_.array.empty() && !script_.log.empty() &&
        !contains(script_.log, "${index}")) {
      script_.log += "-${index}";
    }
    return std::move(script_);
  }

 private:
  void add_option(const std::string& flag, const std::string& value) {
    if (flag == "-l") {
      for (const auto resource : split(value, ',')) add_resource(resource);
    } else if (flag == "-J" || flag == "-t") {
      script_.scheduler = flag == "-J" ? "pbs" : "torque";
      script_.array = value;
      script_.array_line = line_;
    } else if (flag == "-N") {
      script_.name = value;
    } else if (flag == "-A") {
      script_.account = value;
    } else if (flag == "-q") {
      script_.queue = value;
    } else if (flag == "-S") {
      script_.shell = value;
    } else if (flag == "-d") {
      script_.workdir = value;
    } else if (flag == "-v") {
      add_exports(value, script_);
    } else if (flag == "-o") {
      set_log(value);
    } else if (flag == "-P" || flag == "-m" || flag == "-M" || flag == "-p" ||
               value.starts_with("group_list=")) {
      script_.directives.push_back(flag + " " + shell_quote(value));
    } else if (flag == "-e") {
      not_carried(report_, line_, flag + " " + value, "a task's output and errors go to one log");
    } else if (flag != "-j" && flag != "-V") {  // packrun does both anyway.
      leave_out(std::string(trim(flag + " " + value)));
    }
  }

  void leave_out(const std::string& option) {
    not_carried(report_, line_, option,
                "if the packed job as a whole needs it, add it to `directives` in [job]");
  }

  void set_log(std::string_view path) {
    script_.log_line = line_;
    script_.log = unexpanded(path.substr(path.find(':') + 1));  // It may start with a host.
    for (const std::string_view mark : {"^array_index^", "$${PBS_ARRAYID}", "$$PBS_ARRAYID"}) {
      for (auto at = script_.log.find(mark); at != std::string::npos; at = script_.log.find(mark)) {
        script_.log.replace(at, mark.size(), "${index}");
      }
    }
    if (script_.log.ends_with('/')) script_.log += "${array_id}.${index}.OU";
  }

  void add_resource(std::string_view resource) {
    const auto [name, value] = name_and_value(resource);
    if (!resources_.insert(name).second) return;  // The first one counts.
    if (name == "select" || name == "nodes") {
      if (script_.array.empty()) script_.scheduler = name == "select" ? "pbs" : "torque";
      add_chunk(name, value);
    } else if (name == "walltime") {
      if (const Duration time = qsub_time(value); time > Duration{}) script_.time = time;
    } else if (!add_amount(name, value)) {
      leave_out("-l " + std::string(resource));
    }
  }

  /// `1:ncpus=4:mem=8gb`, or Torque's `1:ppn=4:gpus=1`.
  void add_chunk(const std::string& kind, const std::string& request) {
    const auto chunks = split(request, '+');
    auto parts = split(chunks.front(), ':');
    const auto count = parse_integer(parts.front());
    if (count) parts.erase(parts.begin());
    if (count > 1 || chunks.size() > 1) {
      report_.warn(line_, fmt::format("of {}, only one chunk is carried over", excerpt(kind + "=" + request)),
                   "a task runs on one node; if an element fits on one, raise `cpus` and `memory`");
    }
    for (const auto part : parts) {
      const auto [name, value] = name_and_value(part);
      if (name != "ompthreads" && !add_amount(name, value)) leave_out(std::string(part));
    }
  }

  bool add_amount(const std::string& name, const std::string& value) {
    if (name == "ncpus" || name == "ppn" || name == "procs") {
      script_.cpus = workflow::parse_count(value, 1);
    } else if (name == "mpiprocs") {
      script_.ranks = workflow::parse_count(value, 1);
    } else if (name == "ngpus" || name == "gpus") {
      script_.gpus = workflow::parse_count(value, 0);
    } else if (name == "mem") {
      script_.memory = total_memory(qsub_size(value), 1);
    } else if (name == "pmem") {
      process_memory_ = qsub_size(value);
    } else {
      return false;
    }
    return true;
  }

  Reporter& report_;
  std::uint32_t line_ = 0;
  std::set<std::string> resources_;
  Bytes process_memory_;
  ArrayScript script_{.scheduler = "pbs", .workdir = "~"};
};

}  // namespace

ArrayScript read_pbs_script(const std::vector<Directive>& directives, Reporter& report) {
  PbsReader reader(report);
  for (const auto& directive : directives) reader.add(directive);
  return reader.finish();
}

}  // namespace packrun::import
