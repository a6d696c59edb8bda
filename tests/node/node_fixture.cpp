#include "node/node_fixture.h"

#include <unistd.h>

#include <numeric>
#include <random>
#include <stdexcept>

#include "packrun/base/files.h"

using namespace packrun;
using namespace packrun::node;
using namespace std::chrono_literals;

std::vector<int> cpu_range(int first, int count) {
  std::vector<int> cpus(static_cast<std::size_t>(count));
  std::iota(cpus.begin(), cpus.end(), first);
  return cpus;
}

Capacity capacity_with(Bytes memory) {
  return detect_capacity({.stated = {.cpus = 2, .memory = memory, .gpus = 0}, .ranks = {own_rank_view({})}});
}

NodeFixture::NodeFixture(Capacity capacity)
    : plan{.run = RunId{std::random_device()()},
           .folder = folder.path(),
           .state_folder = folder / "state",
           .scratch_dir = "scratch",
           .lease = 10min},
      node(fork_server, std::move(capacity)) {
  REQUIRE(make_folders(plan.state_folder));
}

protocol::StepCommand& NodeFixture::step(std::string run) {
  const std::string name(1, static_cast<char>('a' + plan.steps.size()));
  return plan.steps.emplace_back(protocol::StepCommand{.name = name, .run = std::move(run)});
}

report::Ready NodeFixture::prepare() {
  prepared_ = true;
  node.handle(plan);
  return await<report::Ready>();
}

order::Start NodeFixture::task(std::size_t step, const std::string& item) {
  ++count_;
  return {.slot = SlotId{count_},
          .reservation = {.memory = mib(64)},
          .attempt = {{id_at<StepId>(step), count_}, 1},
          .item = item,
          .variables = {{"item", item}}};
}

order::Start NodeFixture::behind(const order::Start& first, const std::string& item) {
  order::Start next = task(index_of(first.attempt.task.step), item);
  next.slot = first.slot;
  next.reservation = first.reservation;
  return next;
}

order::Start NodeFixture::again(order::Start start) {
  start.slot = SlotId{++count_};
  ++start.attempt.number;
  return start;
}

void NodeFixture::start(const order::Start& start) {
  if (!prepared_ && !prepare().error.empty()) throw std::runtime_error(await<report::Ready>().error);
  node.handle(start);
}

report::Ended NodeFixture::end_of(const order::Start& start) {
  std::optional<report::Ended> found;
  until([&] {
    for (const auto& ended : all<report::Ended>()) {
      if (ended.attempt == start.attempt) found = ended;
    }
    return found.has_value();
  });
  return found.value_or(report::Ended{});
}

report::Ended NodeFixture::run(const order::Start& start) {
  this->start(start);
  return end_of(start);
}

void NodeFixture::await_return(const order::Start& start) {
  until([&] {
    const auto returned = all<report::Returned>();
    return std::any_of(returned.begin(), returned.end(),
                       [&](auto& one) { return one.attempt == start.attempt; });
  });
}

void NodeFixture::finish() {
  node.handle(order::Finish{});
  await<report::Finished>();
}

void NodeFixture::until(const std::function<bool()>& condition) {
  for (const Instant deadline = monotonic_now() + 90s; !condition();) {
    if (monotonic_now() > deadline) throw std::runtime_error("the node never got there");
    if (renews && prepared_) node.handle(order::Renew{});
    for (auto& report : node.poll(10ms, -1)) reports.push_back(std::move(report));
  }
}

std::string NodeFixture::await_line(const std::string& file) {
  until([&] { return read(file).find('\n') != std::string::npos; });
  return read(file).substr(0, read(file).find('\n'));
}

std::string NodeFixture::read(const std::string& file) const {
  return read_file(resolve_path(folder.path(), file)).value_or("");
}

bool NodeFixture::exists(const std::string& file) const {
  return access(resolve_path(folder.path(), file).c_str(), F_OK) == 0;
}

std::string NodeFixture::log_of(const order::Start& start) const {
  return read("state/" + protocol::log_path(plan.steps[index_of(start.attempt.task.step)].name, start.item));
}

bool process_runs(const std::string& pid) {
  const auto stat = read_file("/proc/" + pid + "/stat");
  return stat && stat->find(") Z ") == std::string::npos;
}

ScopedVariable::ScopedVariable(std::string name, const std::string& value)
    : name_(std::move(name)), old_(lookup(current_environment(), name_)) {
  setenv(name_.c_str(), value.c_str(), 1);
}

ScopedVariable::~ScopedVariable() {
  old_ ? setenv(name_.c_str(), old_->c_str(), 1) : unsetenv(name_.c_str());
}

std::string stand_in_nvml() { return parent_folder(own_executable()) + "/stand-in/libnvidia-ml.so.1"; }
