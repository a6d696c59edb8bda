#include "packrun/multijob/claims.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "packrun/base/encoding.h"
#include "packrun/base/text.h"
#include "packrun/store/format.h"
#include "packrun/store/temporary.h"

namespace packrun::multijob {
namespace {

constexpr const char* kClaimFolder = "claims";
constexpr std::string_view kClaimMagic = "packrunL";

std::string claim_path(std::uint64_t number) { return fmt::format("{}/{:08}", kClaimFolder, number); }

std::optional<std::string> read_claim_file(store::Disk& disk, std::uint64_t number) {
  return disk.read(claim_path(number), 0, std::numeric_limits<std::uint32_t>::max());
}

std::optional<Claim> parse_claim(std::string_view bytes, std::uint64_t number, const std::string& file) {
  constexpr std::size_t kBody = store::kFileHeaderSize + sizeof(std::uint32_t);
  if (!store::has_file_header(bytes, kClaimMagic, number, file) || bytes.size() < kBody ||
      store::number_at<std::uint32_t>(bytes, store::kFileHeaderSize) !=
          store::short_checksum(bytes.substr(kBody))) {
    return std::nullopt;
  }
  return decode<Claim>(bytes.substr(kBody));
}

}  // namespace

std::string ClaimLog::full_path(std::uint64_t number) const { return disk_->full_path(claim_path(number)); }

ClaimLog::Page ClaimLog::read_current() const {
  std::vector<std::uint64_t> numbers;
  for (const std::string& name : disk_->list(kClaimFolder)) {
    if (const auto number = parse_integer(name); number > 0) {
      numbers.push_back(static_cast<std::uint64_t>(*number));
    }
  }
  std::sort(numbers.rbegin(), numbers.rend());
  if (numbers.empty()) return read_after(0);

  // Only the last may still be being written, so it is read as any new entry is.
  const std::uint64_t last = numbers.front();
  Page page = read_after(last - 1);
  std::vector<Claim> earlier;
  const auto founds = [](const Claim& claim) { return claim.kind == Claim::Kind::create; };
  if (page.entries.empty() || !founds(page.entries.front())) {
    for (std::uint64_t number = last - 1; number >= numbers.back(); --number) {
      const auto bytes = read_claim_file(*disk_, number);
      const auto claim = bytes ? parse_claim(*bytes, number, full_path(number)) : std::nullopt;
      if (founds(earlier.emplace_back(claim.value_or(Claim{})))) break;
    }
  }
  page.after -= earlier.size();
  page.entries.insert(page.entries.begin(), earlier.rbegin(), earlier.rend());
  return page;
}

ClaimLog::Page ClaimLog::read_after(std::uint64_t number) const {
  Page page{.after = number};
  while (const auto bytes = read_claim_file(*disk_, ++number)) {
    auto claim = parse_claim(*bytes, number, full_path(number));
    page.damaged = !claim;
    if (!claim) break;
    page.entries.push_back(std::move(*claim));
  }
  return page;
}

bool ClaimLog::append(std::uint64_t number, const Claim& claim) const {
  const std::string body = encode(claim);
  std::string bytes = store::file_header(kClaimMagic, number);
  store::put_number(bytes, store::kFileHeaderSize, store::short_checksum(body));
  bool won = false;
  store::with_temporary(*disk_, [&](const std::string& temporary) {
    const std::unique_ptr<store::AppendFile> file = disk_->create(temporary);
    file->append(bytes + body);
    file->sync();
    file->close();
    won = disk_->link(temporary, claim_path(number));
    if (won) disk_->sync_folder(kClaimFolder);
    disk_->remove(temporary);
  });
  return won;
}

std::vector<TaskNames> ClaimTable::apply(const Claim& claim) {
  using Kind = Claim::Kind;
  generation_ = std::max(generation_ + 2, claim.generation);
  if (claim.kind == Kind::create) {
    members_.clear();
    steps_.clear();
    sole_ = claim.author;
  }
  if (claim.kind == Kind::create || claim.kind == Kind::join) members_[claim.author].member = claim.member;
  const RunId subject = claim.kind == Kind::evict ? claim.member.run : claim.author;
  const auto seat = members_.find(subject);
  if (seat == members_.end()) return {};

  switch (claim.kind) {
    case Kind::share:
    case Kind::take:
    case Kind::release:
      sole_.reset();
      seat->second.counters = claim.counters;
      set_holder(claim.tasks, claim.kind == Kind::release ? std::nullopt : std::optional(subject));
      return claim.tasks;
    case Kind::own:
      sole_ = subject;
      steps_.clear();
      seat->second = {.member = seat->second.member};
      return {};
    case Kind::leave:
    case Kind::evict: {
      std::vector<TaskNames> freed = held_by(subject);
      set_holder(freed, std::nullopt);
      members_.erase(seat);
      if (sole_ == subject) sole_.reset();
      return freed;
    }
    default:
      return {};
  }
}

void ClaimTable::set_holder(const std::vector<TaskNames>& tasks, std::optional<RunId> run) {
  for (const TaskNames& names : tasks) {
    StepHolders& step = steps_[names.step];
    std::vector<std::uint32_t>* taken = run ? &members_.at(*run).taken[names.step] : nullptr;
    for (const std::string& item : names.items) {
      const std::uint32_t number = step.items.add(item).first;
      step.holders.resize(step.items.size());
      step.holders[number] = run;
      if (taken != nullptr) taken->push_back(number);
    }
  }
}

std::vector<TaskNames> ClaimTable::held_by(RunId run) const {
  std::vector<TaskNames> all;
  for (const auto& [name, numbers] : members_.at(run).taken) {
    const StepHolders& step = steps_.at(name);
    TaskNames& names = all.emplace_back(TaskNames{name});
    for (const std::uint32_t number : numbers) {
      if (step.holders[number] == run) names.items.emplace_back(step.items[number]);
    }
  }
  return all;
}

std::vector<TaskNames> ClaimTable::held() const {
  std::vector<TaskNames> all;
  for (const auto& [run, seat] : members_) {
    for (TaskNames& names : held_by(run)) all.push_back(std::move(names));
  }
  return all;
}

std::vector<Member> ClaimTable::members() const {
  std::vector<Member> all;
  for (const auto& [run, seat] : members_) all.push_back(seat.member);
  return all;
}

std::optional<RunId> ClaimTable::holder(std::string_view step, std::string_view item) const {
  const auto found = steps_.find(step);
  if (found == steps_.end()) return std::nullopt;
  const auto number = found->second.items.find(item);
  return number ? found->second.holders[*number] : std::nullopt;
}

int ClaimTable::counter_held_by_others(std::size_t counter, RunId self) const {
  int sum = 0;
  for (const auto& [run, seat] : members_) {
    if (run != self && counter < seat.counters.size()) sum += seat.counters[counter];
  }
  return sum;
}

}  // namespace packrun::multijob
