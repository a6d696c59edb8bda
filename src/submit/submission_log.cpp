#include "packrun/submit/submission_log.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "packrun/base/error.h"
#include "packrun/base/files.h"
#include "packrun/base/owned.h"

template <>
struct nlohmann::adl_serializer<packrun::Duration> {
  static void to_json(json& out, packrun::Duration value) { out = value.count(); }
  static void from_json(const json& in, packrun::Duration& value) {
    value = packrun::Duration{in.get<std::int64_t>()};
  }
};

template <>
struct nlohmann::adl_serializer<packrun::WallTime> {
  static void to_json(json& out, packrun::WallTime value) { out = value.time_since_epoch(); }
  static void from_json(const json& in, packrun::WallTime& value) {
    value = packrun::WallTime{in.get<packrun::Duration>()};
  }
};

template <>
struct nlohmann::adl_serializer<packrun::Bytes> {
  static void to_json(json& out, packrun::Bytes value) { out = value.count(); }
  static void from_json(const json& in, packrun::Bytes& value) {
    value = packrun::Bytes{in.get<std::int64_t>()};
  }
};

namespace packrun {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Resources, cpus, memory, gpus)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProcessId, host, boot_id, pid, start_ticks)
}  // namespace packrun

namespace packrun::submit {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SubmittedShape, name, script, own_script, folder, options, arguments,
                                   steps, nodes, node, time_limit, max_resubmits, queue_ahead, least, most)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(JobRecord, number, shape, chain, after, position, stage, withdrawn,
                                   revives, left, id, runs, progress, end, why_last, submitter, reserved_at,
                                   waited)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Submission, id, scheduler, workflow, overrides, only, over, notes, shapes,
                                   tickets)

namespace {

constexpr int kFormat = 1;

/// Whether the numbers in an entry point at things that exist, so that nobody else need check.
bool fits(const Submission& change, const Submission& submission) {
  std::size_t count = submission.tickets.size();
  for (const JobRecord& ticket : change.tickets) {
    if (ticket.number > count || ticket.chain > ticket.after || ticket.after > ticket.number ||
        ticket.shape >= std::max(change.shapes.size(), submission.shapes.size())) {
      return false;
    }
    if (ticket.number == count) ++count;
  }
  return change.shapes.empty() || change.shapes.size() >= submission.shapes.size();
}

/// An entry holds the changed tickets only, the new notes only, and the shapes only if one changed.
bool apply(const std::string& file, const std::string& text, Submission& submission) {
  Submission change;
  try {
    const auto entry = nlohmann::json::parse(text);
    if (entry.at("format").get<int>() > kFormat) {
      throw UserError({{.file = file, .problem = "a newer packrun wrote this", .fix = "use that version"}});
    }
    entry.get_to(change);
  } catch (const nlohmann::json::exception&) {
    return false;
  }
  if (!fits(change, submission)) return false;
  for (JobRecord& ticket : change.tickets) {
    if (ticket.number == submission.tickets.size()) submission.tickets.emplace_back();
    submission.tickets[ticket.number] = std::move(ticket);
  }
  change.tickets = std::move(submission.tickets);
  change.notes.insert(change.notes.begin(), submission.notes.begin(), submission.notes.end());
  if (change.shapes.empty()) change.shapes = std::move(submission.shapes);
  submission = std::move(change);
  return true;
}

/// NFS remembers that a name was missing until the folder is opened again.
void revisit(const std::string& folder) {
  const Fd opened(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

bool exists(const std::string& file) { return access(file.c_str(), F_OK) == 0; }

}  // namespace

SubmissionLog::SubmissionLog(std::string state_folder, std::uint32_t number)
    : state_folder_(std::move(state_folder)), number_(number) {}

std::string SubmissionLog::folder() const { return fmt::format("jobs/{}", number_); }

std::string SubmissionLog::entry(std::uint32_t index) const {
  return fmt::format("{}/{}.json", folder(), index);
}

std::optional<std::string> SubmissionLog::stored_text(const std::string& name) const {
  revisit(resolve_path(state_folder_, text_path("")));
  return read_file(resolve_path(state_folder_, text_path(name)));
}

void SubmissionLog::refresh() {
  revisit(resolve_path(state_folder_, folder()));
  for (;; ++entries_) {
    const std::string file = resolve_path(state_folder_, next_entry());
    const auto text = read_file(file);
    // Without hard links the last entry may be half written. An earlier one has been given up.
    if (!text ||
        !(apply(file, *text, submission_) || exists(resolve_path(state_folder_, entry(entries_ + 2)))))
      return;
  }
}

std::string SubmissionLog::encode(const Submission& changed) const {
  Submission change = changed;
  std::erase_if(change.tickets, [&](const JobRecord& ticket) {
    return ticket.number < submission_.tickets.size() && ticket == submission_.tickets[ticket.number];
  });
  change.notes.erase(change.notes.begin(), change.notes.begin() + std::ssize(submission_.notes));
  if (change.shapes == submission_.shapes) change.shapes.clear();
  nlohmann::json entry = change;
  entry["format"] = kFormat;
  return entry.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
}

SubmissionLog latest_submission_log(const std::string& state_folder) {
  revisit(resolve_path(state_folder, "jobs"));
  std::uint32_t number = 0;
  while (exists(resolve_path(state_folder, SubmissionLog(state_folder, number + 1).next_entry()))) ++number;
  SubmissionLog ledger(state_folder, number);
  ledger.refresh();
  return ledger;
}

}  // namespace packrun::submit
