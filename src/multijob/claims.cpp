#include "packrun/multijob/claims.h"

#include <algorithm>

#include "packrun/base/encoding.h"
#include "packrun/base/ranges.h"

namespace packrun::multijob {
namespace {

constexpr std::string_view kClaimMagic = "packrunL";

std::optional<Claim> parse_claim(std::string_view bytes, std::uint64_t number, const std::string& file) {
  const auto body = store::entry_body(kClaimMagic, number, bytes, file);
  return body ? decode<Claim>(body->bytes, body->layout) : std::nullopt;
}

}  // namespace

ClaimLog::Excerpt ClaimLog::read_current() const {
  const std::vector<std::uint64_t> numbers = log_.numbers();
  if (numbers.empty()) return read_after(0);

  // Only the last may still be being written, so it is read as any new entry is.
  const std::uint64_t last = numbers.back();
  Excerpt page = read_after(last - 1);
  std::vector<Claim> earlier;
  const auto is_create = [](const Claim& claim) { return claim.kind == Claim::Kind::create; };
  if (page.entries.empty() || !is_create(page.entries.front())) {
    for (std::uint64_t number = last - 1; number >= numbers.front(); --number) {
      const auto bytes = log_.read(number);
      const auto claim = bytes ? parse_claim(*bytes, number, full_path(number)) : std::nullopt;
      if (is_create(earlier.emplace_back(claim.value_or(Claim{})))) break;
    }
  }
  page.after -= earlier.size();
  page.entries.insert(page.entries.begin(), earlier.rbegin(), earlier.rend());
  return page;
}

ClaimLog::Excerpt ClaimLog::read_after(std::uint64_t number) const {
  Excerpt page{.after = number};
  page.damaged = log_.read_after(number, [&](std::uint64_t next, const std::string& bytes) {
    auto claim = parse_claim(bytes, next, full_path(next));
    if (claim) page.entries.push_back(std::move(*claim));
    return claim.has_value();
  });
  return page;
}

bool ClaimLog::append(std::uint64_t number, const Claim& claim) const {
  return log_.append(number, store::checksummed_entry(kClaimMagic, number, encode(claim)));
}

std::vector<TaskNames> ClaimTable::apply(const Claim& claim) {
  using Kind = Claim::Kind;
  generation_ = std::max(generation_ + 2, claim.generation);
  if (claim.kind == Kind::create) {
    members_.clear();
    steps_.clear();
    sole_holder_ = claim.author;
  }
  if (claim.kind == Kind::create || claim.kind == Kind::join) members_[claim.author].member = claim.member;
  const RunId subject = claim.kind == Kind::evict ? claim.member.run : claim.author;
  const auto state = members_.find(subject);
  if (state == members_.end()) return {};

  switch (claim.kind) {
    case Kind::share:
    case Kind::take:
    case Kind::release:
      sole_holder_.reset();
      state->second.counters = claim.counters;
      set_holder(claim.tasks, claim.kind == Kind::release ? std::nullopt : std::optional(subject));
      return claim.tasks;
    case Kind::own:
      sole_holder_ = subject;
      steps_.clear();
      state->second = {.member = state->second.member};
      return {};
    case Kind::leave:
    case Kind::evict: {
      std::vector<TaskNames> freed = held_by(subject);
      set_holder(freed, std::nullopt);
      members_.erase(state);
      if (sole_holder_ == subject) sole_holder_.reset();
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
  for (const auto& [run, state] : members_) {
    for (TaskNames& names : held_by(run)) all.push_back(std::move(names));
  }
  return all;
}

std::vector<Member> ClaimTable::members() const {
  return transformed(members_, [](const auto& entry) { return entry.second.member; });
}

std::optional<RunId> ClaimTable::holder(std::string_view step, std::string_view item) const {
  const auto found = steps_.find(step);
  if (found == steps_.end()) return std::nullopt;
  const auto number = found->second.items.find(item);
  return number ? found->second.holders[*number] : std::nullopt;
}

int ClaimTable::counter_held_by_others(std::size_t counter, RunId self) const {
  int sum = 0;
  for (const auto& [run, state] : members_) {
    if (run != self && counter < state.counters.size()) sum += state.counters[counter];
  }
  return sum;
}

}  // namespace packrun::multijob
