#include "node/procfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <memory>

#include "packrun/base/files.h"
#include "packrun/base/text.h"

namespace packrun::node {
namespace {

using namespace std::chrono_literals;

bool plentiful(int descriptor) {
  rlimit limit{};
  return getrlimit(RLIMIT_NOFILE, &limit) == 0 && static_cast<rlim_t>(descriptor) < limit.rlim_cur / 2;
}

/// For kernels built without CONFIG_PROC_CHILDREN. One scan of /proc serves a whole walk.
std::vector<pid_t> children_by_scan(pid_t pid) {
  thread_local std::map<pid_t, std::vector<pid_t>> children;
  thread_local Instant scanned;
  if (monotonic_now() - scanned > 5ms) {
    children.clear();
    for (const pid_t other : all_processes()) {
      if (const auto stat = read_stat(other)) children[stat->parent].push_back(other);
    }
    scanned = monotonic_now();
  }
  return children[pid];
}

}  // namespace

ProcFile::ProcFile(pid_t pid, std::string_view name) : path_(fmt::format("/proc/{}/{}", pid, name)) {}

std::optional<std::string_view> ProcFile::read() {
  constexpr std::size_t kPage = 4096;
  thread_local std::string buffer;
  Fd once;
  if (!file_) {
    once = Fd(open(path_.c_str(), O_RDONLY | O_CLOEXEC));
    if (!once) return std::nullopt;
    if (plentiful(once.get())) file_ = std::exchange(once, {});
  }
  for (std::size_t size = 0;;) {
    if (buffer.size() < size + 4 * kPage) buffer.resize(2 * size + 4 * kPage);
    const ssize_t count =
        pread((file_ ? file_ : once).get(), &buffer[size], buffer.size() - size, static_cast<off_t>(size));
    if (count < 0) return std::nullopt;
    size += static_cast<std::size_t>(count);
    // The kernel gives a long file about a page at a time.
    if (static_cast<std::size_t>(count) < kPage / 2) return std::string_view(buffer).substr(0, size);
  }
}

std::string_view field(std::string_view text, std::string_view key) {
  for (auto at = text.find(key); at != std::string_view::npos; at = text.find(key, at + 1)) {
    const std::string_view rest = text.substr(at + key.size());
    if ((at > 0 && text[at - 1] != '\n') || !(rest.starts_with(' ') || rest.starts_with('\t'))) continue;
    const std::string_view line = trim(rest.substr(0, rest.find('\n')));
    return line.substr(0, line.find(' '));
  }
  return {};
}

std::optional<std::int64_t> number_field(std::string_view text, std::string_view key) {
  return parse_integer(field(text, key));
}

Bytes size_field(std::string_view text, std::string_view key) {
  return kib(number_field(text, key).value_or(0));
}

std::vector<int> parse_cpu_list(std::string_view text) {
  std::vector<int> cpus;
  for (const auto range : split(trim(text), ',')) {
    const auto ends = split(range, '-');
    const auto first = parse_integer(ends.front());
    const auto last = parse_integer(ends.back());
    if (!first || !last) continue;
    for (auto cpu = *first; cpu <= *last; ++cpu) cpus.push_back(static_cast<int>(cpu));
  }
  return cpus;
}

std::optional<ProcessStat> read_stat(ProcFile& stat) {
  // Counted from the field after the program's name, as in proc(5) less three.
  enum : std::uint8_t { kState = 0, kParent = 1, kSession = 3, kFlags = 6, kFaults = 7, kTimes = 11 };
  constexpr std::int64_t kForkedWithoutExec = 0x40;
  static const std::int64_t ticks_per_second = sysconf(_SC_CLK_TCK);

  const auto text = stat.read();
  if (!text) return std::nullopt;
  const auto fields = words(text->substr(text->rfind(')') + 1, 256));
  if (fields.size() < kTimes + 4) return std::nullopt;
  const auto number = [&](std::size_t index) { return parse_integer(fields[index]).value_or(0); };
  const std::int64_t ticks = number(kTimes) + number(kTimes + 1) + number(kTimes + 2) + number(kTimes + 3);
  return ProcessStat{.zombie = fields[kState] == "Z",
                     .parent = static_cast<pid_t>(number(kParent)),
                     .session = static_cast<pid_t>(number(kSession)),
                     .forked = (number(kFlags) & kForkedWithoutExec) != 0,
                     .faults = number(kFaults),
                     .cpu_time = Duration{1s} * ticks / ticks_per_second};
}

std::optional<ProcessStat> read_stat(pid_t pid) {
  ProcFile stat(pid, "stat");
  return read_stat(stat);
}

std::vector<std::string> names_in_folder(const std::string& path) {
  std::vector<std::string> names;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(path.c_str()), closedir);
  while (const dirent* entry = folder ? readdir(folder.get()) : nullptr) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  return names;
}

std::vector<pid_t> parse_pids(std::string_view text) {
  std::vector<pid_t> pids;
  for (const auto word : words(text)) {
    if (const auto pid = parse_integer(word)) pids.push_back(static_cast<pid_t>(*pid));
  }
  return pids;
}

std::vector<int> parse_numbers(const std::vector<std::string>& names) { return parse_pids(join(names, " ")); }

std::vector<pid_t> all_processes() { return parse_numbers(names_in_folder("/proc")); }

std::vector<pid_t> children_of(pid_t pid) {
  static const bool listed = access(fmt::format("/proc/self/task/{}/children", getpid()).c_str(), R_OK) == 0;
  if (!listed) return children_by_scan(pid);
  std::string pids;
  for (const auto& thread : names_in_folder(fmt::format("/proc/{}/task", pid))) {
    pids += read_file(fmt::format("/proc/{}/task/{}/children", pid, thread)).value_or("");
  }
  return parse_pids(pids);
}

std::vector<pid_t> descendants_of(pid_t pid) {
  std::vector<pid_t> found = children_of(pid);
  for (std::size_t next = 0; next < found.size(); ++next) {
    const auto children = children_of(found[next]);
    found.insert(found.end(), children.begin(), children.end());
  }
  return found;
}

int signal_each(const std::vector<pid_t>& pids, int signal) {
  int taken = 0;
  for (const pid_t pid : pids) taken += kill(pid, signal) == 0 ? 1 : 0;
  return taken;
}

std::optional<std::string> variable_of(pid_t pid, std::string_view name) {
  const std::string block = read_file(fmt::format("/proc/{}/environ", pid)).value_or("");
  for (const auto entry : split(block, '\0')) {
    if (entry.starts_with(name) && entry.substr(name.size()).starts_with('=')) {
      return std::string(entry.substr(name.size() + 1));
    }
  }
  return std::nullopt;
}

}  // namespace packrun::node
