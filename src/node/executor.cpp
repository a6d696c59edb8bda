#include "node/executor.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "node/diagnosis.h"
#include "node/procfs.h"
#include "packrun/base/error.h"
#include "packrun/base/files.h"
#include "packrun/base/text.h"

namespace packrun::node {
namespace {

using namespace std::chrono_literals;

Result failed_start() { return {.failure = "cannot start it: " + describe_errno(errno)}; }

Instant deadline_after(std::optional<Duration> timeout) {
  return timeout ? monotonic_now() + *timeout : Instant::max();
}

std::string excerpt(std::string_view text) { return printable(trim(text).substr(0, 300)); }

/// Empty for `ok`, and the reason for `fail`. Nothing for any other line.
std::optional<std::string> parse_answer(std::string_view heard) {
  if (heard.find('\n') + 1 != heard.size()) return std::nullopt;
  const std::string_view line = trim(heard);
  if (line == "ok") return "";
  if (line == "fail") return "it answered `fail`";
  if (!line.starts_with("fail") || line.find_first_of(" \t:") != 4) return std::nullopt;
  return line.size() > 5 ? excerpt(line.substr(5)) : "it answered `fail`";
}

}  // namespace

Executor::Executor(Post& post, const Assign& assignment, const TaskVariables& variables)
    : post_(post),
      children_(post.children()),
      assignment_(assignment),
      variables_(variables),
      block_(assignment.heritage.environment),
      simple_(SimpleCommand::parse(assignment.step.run)),
      shell_(in_shell(assignment.step.run, assignment.step.stop_signal)) {
  // A persistent command must not see the variables of the task that happened to start it.
  if (assignment.step.persistent && assignment.step.run.find('$') != std::string::npos) simple_.reset();
}

std::optional<Program> Executor::without_shell() {
  auto words = simple_ ? simple_->words(variables_.resolver()) : std::nullopt;
  if (!words) return std::nullopt;
  const std::string search_path = variables_.find("PATH").value_or("");
  if (!found_.path || found_.name != words->front() || found_.search_path != search_path) {
    found_ = {words->front(), search_path, find_program(words->front(), search_path)};
  }
  if (!found_.path) return std::nullopt;
  return Program{*found_.path, std::move(*words)};
}

std::optional<pid_t> Executor::spawn(Variables values, const std::string& folder, Children::Input input) {
  values.emplace_back("PWD", folder);
  char* const* environment = block_.with(values);
  // The keeper is in the workflow's folder already.
  const std::string change_to = folder == assignment_.site.folder ? "" : folder;
  ++post_.cell().launch;
  if (const auto program = without_shell()) {
    if (const auto pid = children_.spawn(*program, environment, change_to, input)) return pid;
    // bash can run a script with no #! line, and says why it cannot run anything else.
    found_.path.reset();
  }
  return children_.spawn(shell_, environment, change_to, input);
}

Result Executor::run(const std::string& folder, std::optional<Duration> timeout) {
  const protocol::StepCommand& step = assignment_.step;
  const Limits limits{deadline_after(timeout), step.stop_signal, step.stop_grace.value_or(2s)};
  return step.persistent ? ask_server(folder, limits) : run_once(folder, limits);
}

Result Executor::run_once(const std::string& folder, const Limits& limits) {
  const auto pid = spawn(variables_.for_process(), folder, Children::Input::none);
  if (!pid) return failed_start();
  return conclude(*pid, post_.watch(limits, [&] { return children_.exit_of(*pid).has_value(); }), limits);
}

Result Executor::conclude(pid_t pid, Cut cut, const Limits& limits) {
  if (cut == Cut::none && !children_.empty()) {
    // `tee` may still be writing; or the scheduler's signal ended a script whose program is saving itself.
    const Limits untimed{.stop_signal = limits.stop_signal};
    const auto all_gone = [&] { return children_.empty(); };
    cut = post_.watch(untimed, all_gone, monotonic_now() + kConfirmation);
    if (cut == Cut::none && post_.board().signal != 0) cut = post_.watch(untimed, all_gone);
  }
  children_.kill_all();
  const Exit exit = children_.exit_of(pid).value_or(Exit{128 + SIGKILL, true});
  children_.forget(pid);
  return {cut, exit.code, exit.code == 0 ? "" : describe_exit(exit), children_.take_spent()};
}

Result Executor::run_finally(const std::string& folder, std::optional<Duration> timeout,
                             std::int32_t exit_code) {
  Variables values = variables_.for_process();
  values.emplace_back("PACKRUN_EXIT_CODE", std::to_string(exit_code));
  const auto pid = children_.spawn(bash("-euo", assignment_.step.finally), block_.with(values), folder,
                                   Children::Input::none);
  if (!pid) return failed_start();
  const Cut cut =
      post_.watch_cleanup(deadline_after(timeout), [&] { return children_.exit_of(*pid).has_value(); });
  if (server_ && cut == Cut::none) {
    kill(-*pid, SIGKILL);
  } else {
    children_.kill_all();
  }
  const Exit exit = children_.exit_of(*pid).value_or(Exit{128 + SIGKILL, true});
  children_.forget(*pid);
  return {cut, exit.code, exit.code == 0 ? "" : describe_exit(exit), children_.take_spent()};
}

Result Executor::ask_server(const std::string& folder, const Limits& limits) {
  if (server_ && server_->folder != folder) (void)retire(5s);
  if (!server_) {
    const auto pid = spawn(variables_.for_server(), folder, Children::Input::line);
    if (!pid) return failed_start();
    server_ = {.pid = *pid, .folder = folder};
  }
  Server& server = *server_;
  Line& line = children_.line();
  line.say(variables_.as_request());
  const auto has_line = [&] { return line.heard.find('\n') != std::string::npos; };
  const Cut cut =
      post_.watch(limits, [&] { return has_line() || !line.answers.read || children_.exit_of(server.pid); });
  if (cut != Cut::none) return end_server(cut, limits);

  const bool unread = line.unread();
  const std::string heard = std::exchange(line.heard, {});
  if (const auto answer = unread || heard.empty() ? std::nullopt : parse_answer(heard)) {
    server.has_answered = true;
    return {.exit_code = answer->empty() ? 0 : 1, .failure = *answer, .spent = measure_server(server)};
  }
  if (heard.empty()) {
    const Instant patience = monotonic_now() + 2s;
    const Cut late = post_.watch(
        limits, [&] { return children_.exit_of(server.pid).has_value(); }, patience);
    const bool exited = children_.exit_of(server.pid).has_value();
    const bool left_between_tasks = server.has_answered && line.unread();
    Result result = end_server(late, limits);
    if (result.cut == Cut::none && left_between_tasks) return ask_server(folder, limits);
    result.failure = !exited ? "the persistent command closed descriptor 3"
                             : fmt::format("the persistent command ended without answering ({})",
                                           result.failure.empty() ? "exit status 0" : result.failure);
    return result;
  }
  children_.kill_all();
  Result result = end_server(Cut::none, limits);
  result.exit_code = -1;
  result.failure = fmt::format(
      "the persistent command answered `{}`{}", excerpt(heard),
      unread ? " before it read the task" : ", but one line is due: `ok`, or `fail` and a reason");
  return result;
}

Result Executor::end_server(Cut cut, const Limits& limits) {
  const Server server = std::exchange(server_, std::nullopt).value_or(Server{});
  Result result = conclude(server.pid, cut, limits);
  children_.line() = {};
  result.spent.cpu_time = std::max(Duration{}, result.spent.cpu_time - server.so_far.cpu_time);
  return result;
}

Spent Executor::measure_server(Server& server) const {
  // Looking costs as much as several empty tasks, so tasks that short share a reading.
  const Instant now = monotonic_now();
  if (now - server.measured < 10ms) return {.largest = server.so_far.largest};
  Spent total;
  for (const pid_t pid : descendants_of(getpid())) {
    total.cpu_time += read_stat(pid).value_or(ProcessStat{}).cpu_time;
    total.largest =
        std::max(total.largest, size_field(ProcFile(pid, "status").read().value_or(""), "VmHWM:"));
    // Starts the high-water mark afresh for the next task.
    const Fd marks(open(fmt::format("/proc/{}/clear_refs", pid).c_str(), O_WRONLY | O_CLOEXEC));
    (void)write_all(marks.get(), "5");
  }
  const Spent own{std::max(Duration{}, total.cpu_time - server.so_far.cpu_time), total.largest};
  server.so_far = total;
  server.measured = now;
  return own;
}

std::string Executor::retire(Duration patience) {
  if (!server_) return {};
  const pid_t pid = server_->pid;
  children_.line().hang_up();
  for (const Instant give_up = monotonic_now() + patience;
       !children_.exit_of(pid) && monotonic_now() < give_up;) {
    post_.wait(give_up);
  }
  const bool left = children_.exit_of(pid).has_value();
  const std::string failure = end_server(Cut::stop, {}).failure;
  if (!left)
    return fmt::format("did not exit within {} of the end of its input, and was killed", to_string(patience));
  return failure.empty() ? "" : fmt::format("failed at the end of its input ({})", failure);
}

std::string Executor::tend() {
  if (!server_) return {};
  const std::string heard = children_.line().heard;
  const bool must_go = post_.take_eviction() || post_.board().lapsed(monotonic_now());
  if (must_go || !heard.empty() || children_.exit_of(server_->pid)) (void)end_server(Cut::stop, {});
  return heard.empty()
             ? ""
             : fmt::format("wrote `{}` to descriptor 3 between tasks, and was stopped", excerpt(heard));
}

}  // namespace packrun::node
