#include "import/importers.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "packrun/base/files.h"
#include "packrun/base/hash.h"
#include "packrun/base/ranges.h"
#include "packrun/base/text.h"
#include "packrun/base/text_file.h"
#include "packrun/workflow/bounds.h"
#include "packrun/workflow/range.h"
#include "packrun/workflow/shell_variables.h"

namespace packrun::import {
namespace {

/// In a job of one rank, srun just runs its command. The real one would spread it over the packed job.
constexpr std::string_view kSrunStandIn = R"(srun() {  # Runs the command here, and drops srun's options.
  while [[ $1 == -* ]]; do
    case $1 in
      -[cCDeGiJmnNoptwx] | --ntasks | --nodes | --cpus-per-task | --mem | --mem-per-cpu | --time | --gres | \
        --gpus | --mpi | --cpu-bind | --output | --error | --job-name | --export) shift ;;
    esac
    shift
  done
  "$@"
}
export -f srun
)";

struct ArrayRange {
  std::string range;  ///< Empty if the job is no array.
  std::optional<int> cap;
  std::uint64_t count = 1;
  std::uint64_t first = 0;
  std::uint64_t last = 0;
  std::uint64_t stride = 1;
};

ArrayRange read_elements(const std::string& array) {
  if (array.empty()) return {};
  const auto halves = split(array, '%');
  const auto spans = workflow::parse_range(halves.front());
  ArrayRange elements{
      .count = 0, .first = UINT64_MAX, .stride = spans.size() == 1 ? spans.front().stride : 1};
  if (halves.size() > 1 && halves.back() != "0") elements.cap = workflow::parse_count(halves.back(), 1);
  // Written afresh, since a scheduler drops leading zeros and packrun keeps them.
  std::vector<std::string> parts;
  for (const workflow::RangePart& span : spans) {
    if (span.count == 0) throw UserError(excerpt(array) + " has no elements", "put the smaller number first");
    const std::uint64_t last = span.first + (span.count - 1) * span.stride;
    parts.push_back(std::to_string(span.first));
    if (span.count > 1) parts.back() += fmt::format("-{}", last);
    if (span.count > 1 && span.stride > 1) parts.back() += fmt::format(":{}", span.stride);
    elements.count += span.count;
    elements.first = std::min(elements.first, span.first);
    elements.last = std::max(elements.last, last);
  }
  elements.range = join(parts, ",");
  return elements;
}

std::string exact_size(Bytes size) {
  if (size.count() % gib(1).count() == 0) return fmt::format("{}G", size.count() / gib(1).count());
  return fmt::format("{}M", divide_up(size.count(), mib(1).count()));
}

std::string exact_time(Duration time) {
  const auto seconds = std::chrono::ceil<std::chrono::seconds>(time).count();
  return fmt::format("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
}

class ArrayImport {
 public:
  ArrayImport(const std::string& file, std::string_view text, const ArrayScript& script, Reporter& report)
      : file_(file),
        text_(text),
        script_(script),
        report_(report),
        elements_(read_elements(script.array)),
        // Scripts name folders after it, so it must stay the same from one submission to the next.
        array_id_(std::to_string(100'000 + hash_text(file) % 900'000)) {}

  void write(TomlWriter& out) const {
    if (printable(script_.name) == script_.name) out.text("name", trim(script_.name));
    if (elements_.cap) {
      out.table("limits");
      out.raw("array", std::to_string(*elements_.cap), "At most this many elements run at once.");
    }
    if (is_array()) {
      out.table("items.index");
      out.text("range", elements_.range);
    }
    write_step(out);
    write_job(out);
  }

 private:
  bool is_array() const { return !elements_.range.empty(); }
  bool is_pbs() const { return script_.scheduler == "pbs" || script_.scheduler == "torque"; }
  bool reads(std::string_view name) const { return line_with_word(text_, name) > 0; }
  bool needs_scratch() const { return reads("SLURM_TMPDIR") || reads("TMPDIR") || reads("PBS_JOBFS"); }
  const char* folder_variable() const { return is_pbs() ? "PBS_O_WORKDIR" : "SLURM_SUBMIT_DIR"; }

  /// What the scheduler would tell an element about itself.
  Variables variables() const {
    Variables all;
    const auto add = [&](const char* name, std::string value) {
      if (!lookup(all, name)) all.emplace_back(name, std::move(value));
    };
    const auto add_if_read = [&](std::initializer_list<const char*> names, const std::string& value) {
      for (const char* name : names) {
        if (reads(name)) add(name, value);
      }
    };
    if (is_array()) {
      add(index_variable(script_), "$index");
      for (const char* name : workflow::kArrayIndexes) add_if_read({name}, "$index");
      add_if_read({"PBS_ARRAY_ID"}, array_id_ + "[]");
    }
    // Programs read these too, so they are set whether or not the script names them.
    if (is_array() && !is_pbs()) {
      add("SLURM_ARRAY_JOB_ID", array_id_);
      add("SLURM_ARRAY_TASK_COUNT", std::to_string(elements_.count));
      add("SLURM_ARRAY_TASK_MIN", std::to_string(elements_.first));
      add("SLURM_ARRAY_TASK_MAX", std::to_string(elements_.last));
      add("SLURM_ARRAY_TASK_STEP", std::to_string(elements_.stride));
    }
    add(is_pbs() ? "NCPUS" : "SLURM_CPUS_PER_TASK",
        script_.ranks == 1 ? "$PACKRUN_CPUS" : std::to_string(std::max(script_.cpus / script_.ranks, 1)));
    add_if_read({"SLURM_CPUS_ON_NODE", "SLURM_JOB_CPUS_PER_NODE", "PBS_NP", "PBS_NUM_PPN"}, "$PACKRUN_CPUS");
    add_if_read({"SLURM_NTASKS", "SLURM_NPROCS"}, std::to_string(script_.ranks));
    add_if_read({"SLURM_NNODES", "SLURM_JOB_NUM_NODES", "PBS_NUM_NODES"}, "1");
    add_if_read({"SLURM_NODELIST", "SLURM_JOB_NODELIST", "SLURMD_NODENAME"}, "$PACKRUN_NODE");
    add_if_read({"SLURM_MEM_PER_NODE"}, "$PACKRUN_MEMORY_MB");
    if (script_.memory) {
      add_if_read({"SLURM_MEM_PER_CPU"},
                  std::to_string(script_.memory->count() / script_.cpus / mib(1).count()));
    }
    add_if_read({"SLURM_GPUS_ON_NODE"}, std::to_string(script_.gpus));
    // Each element had a job id and a temporary folder of its own, and scripts count on that.
    add_if_read({"SLURM_JOB_ID", "SLURM_JOBID"}, array_id_ + (is_array() ? "${index}" : ""));
    add_if_read({"PBS_JOBID"}, array_id_ + (is_array() ? "[${index}]" : ""));
    add_if_read({"SLURM_TMPDIR", "TMPDIR", "PBS_JOBFS"}, "$PACKRUN_SCRATCH");
    const std::string file_name = std::filesystem::path(file_).filename();
    add_if_read({"SLURM_JOB_NAME", "PBS_JOBNAME"},
                unexpanded(script_.name.empty() ? file_name : script_.name));
    for (const auto& [name, value] : script_.exports) add(name.c_str(), unexpanded(value));
    return all;
  }

  /// As the kernel reads a `#!` line: a program, and at most one argument.
  std::string interpreter() const {
    if (!script_.shell.empty()) return shell_quote(script_.shell);
    std::string_view rest = text_;
    const auto line = text_.starts_with("#!") ? trim(take_line(rest).substr(2)) : "";
    if (line.empty()) return "bash";
    const auto program = words(line).front();
    const auto argument = trim(line.substr(program.size()));
    return shell_quote(program) + (argument.empty() ? "" : " " + shell_quote(argument));
  }

  std::string command() const {
    std::string lines = fmt::format("export {}=$PWD\n", folder_variable());
    if (const std::uint32_t line = line_with_word(text_, "srun"); line > 0 && script_.ranks == 1) {
      lines += kSrunStandIn;
      report_.warn(line, "`srun` is replaced by a bash function that runs its command and drops its options",
                   "if the script is not bash, or has `exec srun`, remove `srun` from the line");
    }
    if (!script_.workdir.empty()) {
      lines += script_.workdir == "~" ? "cd ~\n" : fmt::format("cd -- {}\n", shell_quote(script_.workdir));
    }
    const std::string start = file_.starts_with('/') ? "" : fmt::format(R"("${}"/)", folder_variable());
    return lines + fmt::format("exec {} {}{}\n", interpreter(), start, shell_quote(file_));
  }

  std::string log() const {
    std::string path = script_.log;
    const auto fill = [&](std::string_view mark, const std::string& value) {
      for (auto at = path.find(mark); at != std::string::npos; at = path.find(mark))
        path.replace(at, mark.size(), value);
    };
    fill("${array_id}", array_id_);
    if (!is_array()) fill("${index}", "");
    if (path.empty() || path == "/dev/null") return "";
    if (is_array() && !contains(path, "${index}")) {
      report_.warn(script_.log_line, "the log's name is not carried over, since all elements would share it",
                   "`packrun log` shows each element's own");
      return "";
    }
    return is_pbs() ? path : resolve_path(unexpanded(script_.workdir), path);
  }

  void write_step(TomlWriter& out) const {
    const std::string step = "steps." + step_name_for(file_);
    out.table(step);
    if (is_array()) out.text("each", "index");
    out.text("run", command());
    out.text("inputs", unexpanded(file_), "Editing the script runs every element again.");
    out.raw("cpus", std::to_string(script_.cpus));
    if (script_.memory) {
      out.text("memory", exact_size(*script_.memory), "Remove this to pack by what the elements really use.");
    }
    if (script_.gpus > 0) out.raw("gpus", std::to_string(script_.gpus));
    if (script_.time) out.text("timeout", exact_time(*script_.time));
    if (elements_.cap) out.raw("uses", "{ array = 1 }");
    if (needs_scratch()) out.raw("scratch", "true");
    out.text("log", log());

    out.table(step + ".env");
    Variables provided = variables();
    for (const auto& [name, value] : provided) out.raw(name, toml_string(value));
    provided.emplace_back(folder_variable(), "");
    check_script_body(text_, script_, provided, report_);
  }

  /// As many elements as most nodes of most clusters can hold.
  int elements_per_node() const {
    constexpr int kCpus = 16;
    constexpr Bytes kMemory = gib(60);
    if (script_.gpus > 0) return 1;
    auto count = std::min<std::int64_t>(kCpus / script_.cpus, static_cast<std::int64_t>(elements_.count));
    if (elements_.cap) count = std::min<std::int64_t>(count, *elements_.cap);
    if (script_.memory) count = std::min(count, kMemory.count() / script_.memory->count());
    return static_cast<int>(std::max<std::int64_t>(count, 1));
  }

  void write_job(TomlWriter& out) const {
    out.table("job");
    out.text("scheduler", script_.scheduler);
    out.text("account", script_.account);
    out.text("queue", script_.queue);
    if (script_.time) {
      out.text("time", exact_time(*script_.time),
               "One element's limit. Raise it, so that many follow one another.");
    }
    out.raw("nodes", "1");
    out.raw("node_cpus", std::to_string(script_.cpus * elements_per_node()),
            fmt::format("Room for {} at once. Set it to suit your nodes.",
                        count_of(elements_per_node(), "element")));
    out.text("gpu_type", script_.gpu_type);
    if (!script_.directives.empty()) out.raw("directives", toml_list(script_.directives));
  }

  const std::string& file_;
  std::string_view text_;
  const ArrayScript& script_;
  Reporter& report_;
  ArrayRange elements_;
  std::string array_id_;
};

}  // namespace

void import_array(const std::string& file, std::string_view text, const ArrayScript& script, TomlWriter& out,
                  Reporter& report) {
  ArrayImport(file, text, script, report).write(out);
}

}  // namespace packrun::import
