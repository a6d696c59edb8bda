#include "node/keeper/process/leftovers.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "node/os/open_files.h"
#include "node/os/procfs.h"
#include "packrun/base/file_fingerprint.h"
#include "packrun/base/files.h"
#include "packrun/base/ranges.h"
#include "packrun/base/text.h"

namespace packrun::node {
namespace {

using PipeId = std::pair<dev_t, ino_t>;

struct OpenFiles {
  std::vector<std::string> written;  // Regular files, by their real paths.
  std::set<PipeId> pipes_read, pipes_written;
};

OpenFiles open_files_of(pid_t pid) {
  OpenFiles files;
  const std::string folder = fmt::format("/proc/{}/fd", pid);
  for (const std::string& descriptor : names_in_folder(folder)) {
    const std::string link = resolve_path(folder, descriptor);
    // The link's own permissions say how the file was opened.
    struct stat mode {};
    struct stat file {};
    if (lstat(link.c_str(), &mode) != 0 || stat(link.c_str(), &file) != 0) continue;
    const bool writes = (mode.st_mode & S_IWUSR) != 0;
    std::error_code ignored;
    if (S_ISREG(file.st_mode) && writes && file.st_nlink > 0)
      files.written.push_back(std::filesystem::read_symlink(link, ignored));
    if (S_ISFIFO(file.st_mode) && writes) files.pipes_written.emplace(file.st_dev, file.st_ino);
    if (S_ISFIFO(file.st_mode) && (mode.st_mode & S_IRUSR) != 0)
      files.pipes_read.emplace(file.st_dev, file.st_ino);
  }
  for (const FileUse& file : mapped_files(pid)) {
    if (file.writes && !file.is_deleted) files.written.push_back(file.path);
  }
  return files;
}

}  // namespace

OutputWriters find_writers(const std::vector<pid_t>& processes, const std::vector<std::string>& outputs) {
  if (processes.empty()) return {};
  const auto real_outputs = transformed(outputs, [](const std::string& output) {
    std::error_code ignored;
    return std::filesystem::weakly_canonical(output, ignored).string();
  });

  OutputWriters writers;
  std::map<pid_t, OpenFiles> others;
  for (const pid_t pid : processes) {
    const OpenFiles& files = others[pid] = open_files_of(pid);
    const auto output = std::ranges::find_if(files.written, [&](const std::string& file) {
      return std::ranges::any_of(real_outputs,
                                 [&](auto& each) { return file == each || path_beneath(each, file); });
    });
    if (output == files.written.end()) continue;
    writers.output = *output;
    writers.holders.push_back(pid);
  }

  for (std::vector<pid_t> ahead = writers.holders; !ahead.empty();) {
    const auto reader = others.extract(ahead.back());
    ahead.pop_back();
    if (!reader) continue;
    writers.all.push_back(reader.key());
    for (const pid_t child : children_of(reader.key())) ahead.push_back(child);
    for (const auto& [pid, files] : others) {
      const auto is_read = [&](const PipeId& pipe) { return reader.mapped().pipes_read.contains(pipe); };
      if (std::ranges::any_of(files.pipes_written, is_read)) ahead.push_back(pid);
    }
  }
  return writers;
}

Duration WriterProgress::stalled_for(const OutputWriters& writers, const std::vector<std::string>& outputs,
                                     Instant now) {
  Hash status = 0;
  for (const std::string& output : outputs)
    status += examine_files({output}, ReadDepth::none).fingerprint.status;
  Duration cpu_time{};
  Bytes written;
  for (const pid_t pid : writers.all) {
    cpu_time += read_stat(pid).value_or(ProcessStat{}).cpu_time;
    written += Bytes{number_field(ProcFile(pid, "io").read().value_or(""), "wchar:").value_or(0)};
  }
  // A sum falls when a process leaves it.
  cpu_time_ = std::min(cpu_time_, cpu_time);
  written_ = std::min(written_, written);
  if (status != outputs_status_ || cpu_time >= cpu_time_ + 1s || written >= written_ + kib(64)) {
    progressed_at_ = now;
    outputs_status_ = status;
    cpu_time_ = cpu_time;
    written_ = written;
  }
  return now - progressed_at_;
}

bool reads_from(pid_t pid, int pipe) {
  struct stat own {};
  struct stat input {};
  return fstat(pipe, &own) == 0 && stat(fmt::format("/proc/{}/fd/0", pid).c_str(), &input) == 0 &&
         std::pair(own.st_dev, own.st_ino) == std::pair(input.st_dev, input.st_ino);
}

std::string describe_processes(const std::vector<pid_t>& processes) {
  constexpr std::size_t kMostNamed = 5;
  std::vector<std::string> names;
  std::size_t count = 0;
  for (const pid_t pid : processes) {
    if (read_stat(pid).value_or(ProcessStat{.zombie = true}).zombie) continue;
    ++count;
    const std::string name = printable(trim(read_or_empty("/proc", fmt::format("{}/comm", pid))));
    if (names.size() < kMostNamed && !contains(names, name)) names.push_back(name);
  }
  return count == 0
             ? ""
             : fmt::format("{} {} ({})", count, count == 1 ? "process" : "processes", join(names, ", "));
}

}  // namespace packrun::node
