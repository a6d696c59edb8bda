#include "node/keeper/process/diagnosis.h"

#include <fmt/core.h>

#include <initializer_list>
#include <map>

#include "packrun/base/ranges.h"
#include "packrun/base/text.h"

namespace packrun::node {
namespace {

std::optional<std::string_view> signal_name(int number) {
  static const std::map<int, std::string_view> names{
      {SIGHUP, "SIGHUP"},   {SIGINT, "SIGINT"},   {SIGQUIT, "SIGQUIT"}, {SIGILL, "SIGILL"},
      {SIGABRT, "SIGABRT"}, {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"},   {SIGKILL, "SIGKILL"},
      {SIGUSR1, "SIGUSR1"}, {SIGSEGV, "SIGSEGV"}, {SIGUSR2, "SIGUSR2"}, {SIGPIPE, "SIGPIPE"},
      {SIGALRM, "SIGALRM"}, {SIGTERM, "SIGTERM"}, {SIGXCPU, "SIGXCPU"}, {SIGXFSZ, "SIGXFSZ"}};
  return value_at(names, number);
}

bool is_host_allocation_error(std::string_view line) {
  return contains_any(
      line, {"memoryerror", "bad_alloc", "out of memory", "cannot allocate memory", "can't allocate memory",
             "cannot allocate vector", "unable to allocate", "failed to allocate memory", "memory exhausted",
             "memory allocation of", "memoryallocationerror", "would exceed memory limit",
             "insufficient virtual memory"});
}

bool is_gpu_allocation_error(std::string_view line) {
  return contains_any(line, {"cuda_error_out_of_memory", "cudaerrormemoryallocation", "_status_alloc_failed",
                             "resource_exhausted", "resourceexhaustederror"}) ||
         (is_host_allocation_error(line) && contains_any(line, {"cuda ", "cuda.", "cuda:", "cuda_", "gpu "}));
}

}  // namespace

std::string describe_exit(const ProcessExit& exit) {
  const auto name = signal_name(exit.code - 128);
  if (exit.by_signal) {
    return name ? fmt::format("killed by {}", *name) : fmt::format("killed by signal {}", exit.code - 128);
  }
  if (name) return fmt::format("exit status {} ({})", exit.code, *name);
  return fmt::format("exit status {}{}", exit.code, exit.code == 127 ? " (command not found)" : "");
}

std::optional<AllocationError> find_allocation_error(std::string_view log) {
  // A line or two from the shell or the runtime may follow, and after CUDA's a paragraph of advice.
  constexpr int kHostReach = 3;
  constexpr int kDeviceReach = 7;
  const auto lines = split(log, '\n');
  std::optional<AllocationError> host;
  int distance = 0;
  for (auto line = lines.rbegin(); line != lines.rend() && distance < kDeviceReach; ++line) {
    const std::string text = lower(*line);
    const auto quoted = [&] { return printable(trim(*line).substr(0, 200)); };
    if (is_gpu_allocation_error(text)) return AllocationError{protocol::Ending::gpu_memory_failed, quoted()};
    if (!host && distance < kHostReach && is_host_allocation_error(text))
      host = {protocol::Ending::allocation_failed, quoted()};
    // Indented lines are a stack trace.
    if (!trim(text).empty() && text.front() != ' ' && text.front() != '\t') ++distance;
  }
  return host;
}

}  // namespace packrun::node
