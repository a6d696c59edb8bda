#include "node/setup.h"

#include <fmt/core.h>

#include <cerrno>

#include "node/command.h"
#include "node/diagnosis.h"
#include "node/task_environment.h"
#include "node/task_log.h"
#include "packrun/base/error.h"
#include "packrun/base/text.h"

namespace packrun::node {
namespace {

/// The lines may use descriptor 3, leave by `exit`, or replace the trap.
std::string with_listing(const std::string& script) {
  const std::string list = fmt::format(
      R"(packrun_status=$?; [ $packrun_status != 0 ] || {{ /usr/bin/env -0; printf "\0"; {}; printf "\0"; }} >&197)",
      ProcessLimits::kListing);
  return fmt::format("exec 197>&3 3>&-; trap '{0}' EXIT; {1}\n\n{0}; exit $packrun_status", list, script);
}

/// Variables, an empty entry, and the limits. It may all come twice.
std::optional<Heritage> parse_listing(std::string_view listing) {
  const auto end = listing.find(std::string_view("\0\0", 2));
  if (end == std::string_view::npos) return std::nullopt;
  Heritage left{.limits = ProcessLimits::parse(split(listing.substr(end + 2), '\0').front())};
  for (const auto entry : split(listing.substr(0, end), '\0')) {
    const auto equals = entry.find('=');
    if (equals == std::string_view::npos) continue;
    left.environment.emplace(entry.substr(0, equals), entry.substr(equals + 1));
  }
  return left;
}

/// Takes back what the script was only shown, so that `PATH = "bin:$PATH"` is not applied twice.
void restore_shown(Environment& left, const Environment& shown, const RunSetup& setup) {
  const auto restore = [&](const std::string& name) {
    left.erase(name);
    if (const auto old = lookup(setup.heritage.environment, name)) left[name] = *old;
  };
  for (const auto& value : setup.values) {
    if (lookup(left, value.first) == lookup(shown, value.first)) restore(value.first);
  }
  for (const char* name : {"_", "SHLVL", "PWD", "OLDPWD", "SHELLOPTS", "packrun_status"}) restore(name);
}

}  // namespace

SetUp run_setup(Post& post, const RunSetup& setup) {
  Children& children = post.children();
  Environment shown = setup.heritage.environment;
  (void)expand_into(shown, setup.values);
  EnvironmentBlock block(shown);
  const auto pid = children.spawn(bash("-eo", with_listing(setup.script)), block.with({}), setup.folder,
                                  Children::Input::line);
  if (!pid) {
    const std::string cause = describe_errno(errno);
    return {.error = fmt::format("cannot start bash in {}: {}", printable(setup.folder), cause)};
  }
  children.line().hang_up();

  Tail tail;
  children.set_sink([&](std::string_view text) { tail.add(text); });
  // A lease is about tasks, and `module load` may well outlast one.
  while (!children.exit_of(*pid) && !post.dismissed()) post.wait(Instant::max());
  children.drain_output();
  children.set_sink({});

  const Exit exit = children.exit_of(*pid).value_or(Exit{128 + SIGKILL, true});
  children.forget(*pid);
  auto left = parse_listing(children.line().heard);
  children.line() = {};
  if (exit.code != 0 || !left) {
    children.kill_all();
    return {.error = exit.code != 0 ? describe_exit(exit) : "it ended without leaving an environment",
            .output = tail.last_lines(10)};
  }
  restore_shown(left->environment, shown, setup);
  return {.heritage = std::move(*left), .left_processes = !children.empty()};
}

}  // namespace packrun::node
