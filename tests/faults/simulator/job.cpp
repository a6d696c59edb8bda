#include "job.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <utility>

namespace packrun::faults {
namespace {

using namespace std::chrono_literals;

constexpr Duration kKillWait = 5s;
constexpr Duration kMostLost = 2s;

workflow::Workflow workflow_for(const World& world) {
  workflow::Workflow workflow = world.study.workflow;
  if (world.sabotage == Sabotage::workflow_overstates_limit) ++workflow.limits.front().count;
  if (world.sabotage == Sabotage::workflow_lacks_order) workflow.steps.back().after.clear();
  return workflow;
}

}  // namespace

Job::Node::Node(NodeId id, const protocol::NodeInfo& info, World& world, Host& host)
    : machine(id, info, world.timeline, host, 1s), bookings(info) {}

Job::Job(World& world, const Request& request)
    : world_(&world),
      run_(static_cast<RunId>(request.number)),
      host_(fmt::format("host{}", request.number)),
      rough_(request.rough),
      workflow_(workflow_for(world)),
      mount_(world.files.mount(host_)),
      disk_(*mount_, run_, world.sabotage, [this](store::Record&& record) { on_synced(std::move(record)); }) {
  clock_offset_ = world.dice.up_to(1000h);
  wall_offset_ = 480'000h + world.dice.up_to(48h);
  clock_rate_ = world.dice.between(98, 102) / 100.0;
  if (request.time_limit) set_deadline(*request.time_limit);
  coordinator_ = std::make_unique<controller::RunController>(
      workflow_, disk_, static_cast<controller::RunIo&>(*this), settings(request));
  narrate(fmt::format("starts on {} nodes, with a limit of {}", nodes_.size(),
                      request.time_limit ? to_string(*request.time_limit) : "none"));
  wake_in({});
}

controller::RunSettings Job::settings(const Request& request) {
  Dice& dice = world_->dice;
  controller::RunSettings settings{.run = run_,
                                   .owner = {.process = {.host = host_}, .scheduler = "slurm", .job = host_},
                                   .selection = {.leave_failed = request.leave_failed},
                                   .lease = kLease,
                                   .time_limit = request.time_limit,
                                   .time_left = request.time_limit,
                                   .kill_wait = kKillWait};
  for (int left = dice.between(1, 3); left > 0; --left) {
    const Resources size = nodes_.empty() || dice.one_in(2) ? kLargestNode : Resources{2, gib(2), 0};
    settings.nodes.push_back(simulate::node_of(fmt::format("node{}", nodes_.size()), size, kDeviceMemory));
    nodes_.emplace_back(id_at<NodeId>(nodes_.size()), settings.nodes.back(), *world_,
                        static_cast<Host&>(*this));
    if (world_->sabotage == Sabotage::node_overstates_itself) ++settings.nodes.back().cpus;
  }
  return settings;
}

Instant Job::now() {
  return Instant{clock_offset_ +
                 from_seconds(to_seconds(world_->timeline.now().time_since_epoch()) * clock_rate_)};
}

Duration Job::transit(Instant& wire_free) {
  Dice& dice = world_->dice;
  const Instant now = world_->timeline.now();
  wire_free = std::max(wire_free, now + dice.up_to(rough_ && dice.one_in(8) ? 300ms : 2ms));
  return wire_free - now;
}

void Job::send(NodeId node, protocol::Order order) {
  Node& to = nodes_[index_of(node)];
  if (const auto* start = std::get_if<order::Start>(&order)) {
    if (auto excess = to.bookings.add(*start)) world_->ledger.violate(Promise::nodes, std::move(*excess));
  }
  if (auto* prepare = std::get_if<order::Prepare>(&order)) {
    if (world_->sabotage == Sabotage::node_ignores_lease) prepare->lease = {};
  }
  if (to.abandoned) return;
  world_->timeline.after(transit(to.wire_free[0]),
                         [&to, order = std::move(order)]() mutable { to.machine.handle(std::move(order)); });
}

void Job::report(NodeId node, protocol::Report&& report) {
  const bool ending = std::holds_alternative<report::Ended>(report);
  if (ending && world_->sabotage == Sabotage::node_hides_endings) return;
  const auto arrive = [this, node, report] {
    on_loop([this, node, report = report]() mutable { deliver(node, std::move(report)); });
  };
  const Duration delay = transit(nodes_[index_of(node)].wire_free[1]);
  world_->timeline.after(delay, arrive);

  const bool may_trail = ending || std::holds_alternative<report::Began>(report) ||
                         std::holds_alternative<report::Confirmed>(report);
  // A signal that is heard twice is a second signal.
  if (!rough_ || std::holds_alternative<report::Signalled>(report) || !world_->dice.one_in(10)) return;
  world_->count("repeated message");
  world_->timeline.after(delay + world_->dice.up_to(may_trail ? 3s : 0s), arrive);
}

void Job::deliver(NodeId node, protocol::Report&& report) {
  Node& from = nodes_[index_of(node)];
  if (from.abandoned) return;
  if (const auto* ended = std::get_if<report::Ended>(&report))
    from.bookings.remove(ended->slot, ended->attempt);
  if (const auto* back = std::get_if<report::Returned>(&report))
    from.bookings.remove(back->slot, back->attempt);
  coordinator_->handle(node, std::move(report));
}

std::size_t Job::task_of(const order::Start& start) const {
  return world_->study.find(workflow_.step(start.attempt.task.step).name(), start.item);
}

simulate::TaskProfile Job::begin(NodeId node, const order::Start& start) {
  const std::size_t index = task_of(start);
  const StudyTask& task = world_->study.tasks[index];
  narrate(fmt::format("{} #{} begins on node {} with {}", task.name, start.attempt.number, index_of(node),
                      to_string(start.reservation.memory)));
  const int earlier = world_->ledger.begin(run_, index, start.attempt.number);
  if (nodes_[index_of(node)].spoilt) return {.length = 1ms, .ending = protocol::Ending::failed};
  simulate::TaskProfile conduct = task.conduct;
  if (task.fails_once && earlier == 0) conduct.ending = protocol::Ending::failed;
  return conduct;
}

void Job::end(NodeId node, const order::Start& start, bool whole) {
  const std::size_t task = task_of(start);
  narrate(fmt::format("{} {}", world_->study.tasks[task].name, whole ? "finishes" : "ends unfinished"));
  world_->ledger.end(task, run_, whole || nodes_[index_of(node)].trapped, whole);
}

void Job::on_synced(store::Record&& record) {
  const auto* ended = std::get_if<record::Ended>(&record);
  if (ended == nullptr || ended->start.step >= workflow_.steps.size()) return;
  if (ended->ending == protocol::Ending::memory_stop) world_->count("stop for memory");
  if (ended->ending == protocol::Ending::interrupted) world_->count("interrupted attempt");
  if (ended->ending == protocol::Ending::lost) world_->count("lost attempt");
  const std::size_t task = world_->study.find(workflow_.steps[ended->start.step].name(), ended->start.item);
  narrate(fmt::format("{} #{} of generation {} is saved: ending {}, state {} {}",
                      world_->study.tasks[task].name, ended->start.number, ended->start.generation,
                      index_of(ended->ending), index_of(ended->state), ended->reason));
  if (ended->state == store::TaskState::done) world_->ledger.saved(run_, task, ended->start.number);
}

void Job::defer(IoQueue kind, std::function<void()> work, std::function<void()> then) {
  auto& queue = errands_[index_of(kind)];
  queue.push_back({std::move(work), std::move(then)});
  if (queue.size() > 1) return;
  const Duration longest = world_->sabotage == Sabotage::sync_takes_ages ? 3s : 20ms;
  world_->timeline.after(world_->dice.up_to(longest), [this, kind] { run_errand(index_of(kind)); });
}

void Job::run_errand(std::size_t kind) {
  if (!is_live()) return;
  simulate::EventQueue& timeline = world_->timeline;
  const Instant free = std::max(frozen_until_, stalled_until_);
  if (free > timeline.now()) return timeline.after(free - timeline.now(), [this, kind] { run_errand(kind); });

  auto& queue = errands_[kind];
  world_->files.set_time(timeline.now());
  queue.front().work();
  if (dies_in_write_ && mount_->fault_reached()) return world_->dice.one_in(2) ? kill() : lose_power();
  if (queue.front().then) on_loop(std::move(queue.front().then));
  queue.pop_front();
  if (!queue.empty()) timeline.after(world_->dice.up_to(20ms), [this, kind] { run_errand(kind); });
}

void Job::on_loop(std::function<void()> call) {
  if (!is_live()) return;
  inbox_.push_back(std::move(call));
  wake_in(1ms);
}

void Job::wake_in(Duration delay) {
  simulate::EventQueue& timeline = world_->timeline;
  const Instant when = std::max(timeline.now() + delay, frozen_until_);
  if (wake_ && *wake_ <= when) return;
  wake_ = when;
  timeline.after(when - timeline.now(), [this] {
    if (wake_ == world_->timeline.now() && is_live()) turn();
  });
}

void Job::turn() {
  wake_.reset();
  if (frozen_until_ > world_->timeline.now()) return wake_in({});
  world_->files.set_time(world_->timeline.now());
  for (const auto& call : std::exchange(inbox_, {})) call();
  const Duration wait = coordinator_->advance();
  if (coordinator_->result()) return conclude();
  wake_in(from_seconds(to_seconds(wait) / clock_rate_) + 1ms);
}

void Job::set_deadline(Duration left) {
  deadline_ = world_->timeline.now() + left;
  world_->timeline.after(left, [this] {
    if (!is_live() || deadline_ != world_->timeline.now()) return;
    if (sound_ && world_->file_delay == Duration{})
      world_->ledger.violate(Promise::ends, host_ + " ran into its time limit");
    kill();
  });
}

void Job::conclude() {
  conclusion_ = coordinator_->result();
  if (!conclusion_) return;
  const std::string status = fmt::format("exit {}", static_cast<int>(conclusion_->status));
  narrate(fmt::format("{}{} {}", status, conclusion_->left_to_others ? ", leaving the rest" : "",
                      conclusion_->reason));
  world_->count(status);
  if (conclusion_->left_to_others) world_->count("left to others");
  if (conclusion_->status == ExitStatus::ok && !conclusion_->left_to_others)
    world_->ledger.expect_all_done(run_);
  for (std::size_t node = 0; node < nodes_.size(); ++node) send(id_at<NodeId>(node), order::Finish{});
  die();
  world_->timeline.after(500ms, [this] { tear_down(); });
}

void Job::die() {
  const Instant now = world_->timeline.now();
  if (sound_) world_->ledger.expect_saved(run_, now - kMostLost);
  inbox_.clear();
  errands_ = {};
  coordinator_.reset();
}

void Job::tear_down() {
  for (Node& node : nodes_) node.machine.crash();
  if (world_->dice.one_in(3)) return;  // Nobody can tell, so its lease must run out.
  world_->timeline.after(world_->file_delay + world_->dice.up_to(3s), [this] { world_->gone.insert(host_); });
}

void Job::narrate(const std::string& text) const { world_->ledger.narrate(host_ + ": " + text); }

void Job::befall(const std::string& fault) {
  narrate("FAULT: " + fault);
  world_->count(fault);
  sound_ = false;
}

Job::Node* Job::some_worker() {
  if (nodes_.size() == 1) return nullptr;
  return &nodes_[static_cast<std::size_t>(world_->dice.between(1, static_cast<int>(nodes_.size()) - 1))];
}

void Job::kill() {
  die();
  befall("kill");
  tear_down();
}

void Job::lose_power() {
  die();
  befall("power loss");
  world_->files.set_time(world_->timeline.now());
  world_->files.crash(host_, world_->dice.bits() % 4);
  nodes_.front().machine.crash();
  world_->timeline.after(kLease * 3, [this] { tear_down(); });
}

void Job::crash_node() {
  if (Node* node = some_worker()) {
    befall("node crash");
    node->machine.crash();
  }
}

void Job::cut_off_node(Duration length) {
  if (Node* node = some_worker()) {
    befall("silent node");
    for (Instant& free : node->wire_free) free = std::max(free, world_->timeline.now() + length);
  }
}

void Job::spoil_node() {
  if (Node* node = some_worker()) {
    befall("bad node");
    node->spoilt = true;
  }
}

void Job::freeze(Duration length) {
  befall("frozen master");
  frozen_until_ = std::max(frozen_until_, world_->timeline.now() + length);
  world_->ledger.excuse(run_, world_->timeline.now());
}

void Job::stall_disk(Duration length) {
  befall("stalled disk");
  stalled_until_ = std::max(stalled_until_, world_->timeline.now() + length);
  world_->ledger.excuse(run_, world_->timeline.now());
}

void Job::fail_write() {
  befall("failing write");
  world_->ledger.note_torn(run_);
  const auto fault =
      world_->dice.one_in(2) ? store::FailingDisk::Fault::once : store::FailingDisk::Fault::lasting;
  mount_->fail_at_operation(world_->dice.between(1, 12), fault);
}

void Job::die_in_write() {
  befall("death in a write");
  world_->ledger.note_torn(run_);
  dies_in_write_ = true;
  mount_->fail_at_operation(world_->dice.between(1, 12), store::FailingDisk::Fault::lasting);
}

void Job::signal_one_rank() {
  befall("signal to one rank");
  Node* worker = some_worker();
  (worker != nullptr && world_->dice.one_in(2) ? *worker : nodes_.front()).machine.signal_rank(SIGUSR1);
}

void Job::signal_everything() {
  befall("signal to everything");
  simulate::EventQueue& timeline = world_->timeline;
  const int rounds = world_->dice.between(1, 2);
  for (Node& node : nodes_) {
    for (int round = 0; round < rounds; ++round) {
      timeline.after(world_->dice.up_to(200ms), [&node] {
        node.trapped = true;
        node.machine.signal_tasks();
      });
      if (world_->sabotage == Sabotage::node_hides_signals) continue;
      timeline.after(world_->dice.up_to(200ms), [&node] { node.machine.signal_rank(SIGTERM); });
    }
  }
  timeline.after(kKillWait, [this] {
    if (is_live()) kill();
  });
}

void Job::drain() {
  world_->count("drain");
  narrate("is to drain");
  on_loop([this] { coordinator_->drain(); });
}

void Job::shorten_limit() {
  const Duration left = 4s + world_->dice.up_to(6s);
  if (!deadline_ || *deadline_ < world_->timeline.now() + left) return;
  befall("shortened limit");
  set_deadline(left);
  on_loop([this, left] { coordinator_->set_time_left(left); });
}

}  // namespace packrun::faults
