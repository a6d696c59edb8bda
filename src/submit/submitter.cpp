#include "packrun/submit/submitter.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>
#include <thread>

#include "packrun/base/error.h"
#include "packrun/base/hash.h"

namespace packrun::submit {
namespace {

using namespace std::chrono_literals;

std::string random_text() {
  std::random_device device;
  return fmt::format("{:08x}", device());
}

}  // namespace

Submitter::Submitter(const std::string& state_folder, SubmissionLog ledger, Environment environment)
    : state_folder_(state_folder),
      environment_(std::move(environment)),
      disk_(store::real_disk(state_folder)),
      ledger_(std::move(ledger)) {}

const batch::BatchSystem& Submitter::system() {
  if (!system_) system_ = batch::batch_system(submission().scheduler, environment_);
  ensure(system_ != nullptr, "a submission names its scheduler");
  return *system_;
}

bool Submitter::publish(const std::string& path, const std::string& content) {
  const std::string draft = fmt::format("jobs/draft-{}{}", random_text(), random_text());
  const auto file = disk_->create(draft);
  file->append(content);
  file->sync();
  file->close();
  const bool won = disk_->link(draft, path);
  disk_->remove(draft);
  return won;
}

std::string Submitter::name_of(const std::string& text) { return fmt::format("{:016x}", hash_text(text)); }

std::string Submitter::store(const std::string& text) {
  std::string name = name_of(text);
  publish(SubmissionLog::text_path(name), text);
  return name;
}

/// Somebody else has written the next entry, which may take a while to show here.
void Submitter::await_entry() {
  const std::string entry = ledger_.next_entry();
  const Instant start = monotonic_now();
  for (ledger_.refresh(); ledger_.next_entry() == entry; ledger_.refresh()) {
    const Duration waited = monotonic_now() - start;
    if (waited > 5s && disk_->read(entry, 0, 1)) {
      ledger_.skip_entry();
      return;
    }
    if (waited > 90s)
      throw SaveError(fmt::format("cannot read {}, though it exists", disk_->full_path(entry)));
    std::this_thread::sleep_for(50ms);
  }
}

bool Submitter::open(Submission fresh) {
  ledger_ = SubmissionLog(state_folder_, ledger_.number() + 1);
  system_.reset();
  fresh.id = fmt::format("{}-{}", ledger_.number(), random_text());
  const bool won = publish(ledger_.next_entry(), ledger_.encode(fresh));
  await_entry();
  return won;
}

void Submitter::update(const std::function<void(Submission&)>& change) {
  ledger_.refresh();
  for (bool written = false; !written;) {
    Submission changed = submission();
    change(changed);
    if (changed == submission()) return;
    written = publish(ledger_.next_entry(), ledger_.encode(changed));
    await_entry();
  }
}

bool Submitter::reconcile() {
  ledger_.refresh();
  if (submission().id.empty()) return true;
  const auto queue = view_queue(submission(), system());
  if (queue) update([&](Submission& submission) { packrun::submit::reconcile(submission, *queue); });
  return queue.has_value();
}

std::string Submitter::script_path(JobNumber ticket) const {
  return fmt::format("{}/{}", ledger_.folder(), script_name(submission(), ticket));
}

std::string Submitter::script_for(JobNumber ticket) const {
  const SubmittedShape& shape = submission().shapes[submission().tickets[ticket].shape];
  auto text = ledger_.stored_text(shape.script);
  if (!text || text->empty()) {
    throw SaveError("cannot read the job script " + disk_->full_path(SubmissionLog::text_path(shape.script)));
  }
  if (!shape.own_script)
    text->insert(text->size() - 1, fmt::format(" --submission {}.{}", submission().id, ticket));
  return *text;
}

batch::SubmitAnswer Submitter::submit(const JobRecord& ticket, bool from_a_job) {
  const SubmittedShape& shape = submission().shapes[ticket.shape];
  const JobRecord& before = submission().tickets[ticket.after];
  publish(script_path(ticket.number), script_for(ticket.number));
  batch::SubmitAnswer answer = system().submit(
      {.script = disk_->full_path(script_path(ticket.number)),
       .folder = shape.folder,
       .options = shape.options,
       .arguments = shape.arguments,
       .after = ticket.first() ? "" : before.id,
       .drop_on_success = !from_a_job && !shape.own_script && submission().shapes.size() == 1});
  if (!answer.id.empty()) return answer;
  // A scheduler may report failure, or nothing at all, after it has queued the job.
  const QueueView queue{.entries = system().list({}).value_or(std::vector<batch::QueueEntry>{})};
  if (const batch::QueueEntry* entry = queue.find(submission(), ticket)) answer.id = entry->id;
  return answer;
}

Submitter::Sent Submitter::send(bool from_a_job) {
  std::vector<JobRecord> mine = submission().tickets;
  const ProcessId self = own_process_id();
  std::erase_if(mine, [&](const JobRecord& ticket) {
    return ticket.stage != JobStage::reserved || ticket.submitter != self;
  });
  std::stable_sort(mine.begin(), mine.end(),
                   [](const JobRecord& a, const JobRecord& b) { return a.position < b.position; });
  Sent sent;
  if (mine.empty()) return sent;
  for (const JobRecord& reserved : mine) {
    ledger_.refresh();
    if (submission().tickets[reserved.number].withdrawn) continue;
    const batch::SubmitAnswer answer = submit(reserved, from_a_job);
    update([&](Submission& submission) {
      JobRecord& ticket = submission.tickets[reserved.number];
      if (answer.id.empty() || ticket.stage == JobStage::started || !ticket.id.empty()) return;
      ticket.id = answer.id;
      ticket.stage = JobStage::queued;
    });
    // The job itself may have signed the ticket by now.
    if (submission().tickets[reserved.number].id.empty()) {
      sent.refusal = {reserved.number, answer.message, disk_->full_path(script_path(reserved.number))};
      break;
    }
    sent.accepted.push_back(reserved.number);
  }
  // Should one of these be in the queue after all, it does nothing when it starts.
  update([&](Submission& submission) {
    for (const JobRecord& reserved : mine) {
      JobRecord& ticket = submission.tickets[reserved.number];
      if (ticket.stage != JobStage::reserved) continue;
      ticket.withdrawn = true;
      ticket.stage = JobStage::gone;
    }
  });
  return sent;
}

std::string Submitter::recall(bool running_too) {
  std::vector<JobNumber> numbers;
  std::vector<std::string> ids;
  // Successors first, or each would be released as the one before it went.
  for (auto ticket = submission().tickets.rbegin(); ticket != submission().tickets.rend(); ++ticket) {
    if (!ticket->withdrawn ||
        !(ticket->stage == JobStage::queued || (running_too && ticket->stage == JobStage::started)))
      continue;
    numbers.push_back(ticket->number);
    ids.push_back(ticket->id);
  }
  if (ids.empty()) return {};
  std::string complaint = system().cancel(ids);
  if (!complaint.empty()) return complaint;
  update([&](Submission& submission) {
    for (const JobNumber number : numbers) submission.tickets[number].stage = JobStage::gone;
  });
  return {};
}

}  // namespace packrun::submit
