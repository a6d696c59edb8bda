#include "packrun/multijob/membership.h"

#include <fmt/core.h>

#include <algorithm>

#include "packrun/base/log.h"
#include "packrun/base/text.h"

namespace packrun::multijob {
namespace {

constexpr Duration kPoll = 400ms;
constexpr Duration kQuickPoll = 50ms;
/// An entry that stays unreadable this long is damaged, not merely being written.
constexpr Duration kWritingAnEntry = 5s;

}  // namespace

std::string describe(const store::RunOwner& owner) {
  const std::string host = printable(owner.process.host);
  return owner.job.empty() ? fmt::format("process {} on {}", owner.process.pid, host)
                           : fmt::format("job {} on {}", printable(owner.job), host);
}

/// One visit to the state folder, off the loop: it reads peers' journals, tries one entry, and reads the log.
struct Membership::Sync {
  struct Read {
    RunId run{};
    std::uint64_t offset = 0;
    std::uint64_t seen = 0;
    std::vector<store::Record> records;
    bool planned = false;
  };

  Instant began;
  int epoch = 0;
  bool first = false;
  bool keeps_records = false;
  bool subject_is_gone = false;
  std::uint64_t tail = 0;
  std::vector<Read> reads;
  std::optional<Claim> proposal;
  bool tried = false;
  bool won = false;
  ClaimLog::Excerpt page;
};

Membership::Membership(store::Disk& disk, AsyncRunner& async, store::JournalWriter& journal, Member self,
                       const store::History& history, IsGone is_gone)
    : disk_(&disk), async_(&async), journal_(&journal), self_(std::move(self)), is_gone_(std::move(is_gone)) {
  note_history(history);
}

void Membership::note_history(const store::History& history) {
  least_generation_ = (history.generation | 1U) + 1;
  for (const store::RunHistory& run : history.runs)
    in_history_[run.started.run] = {run.journal_read, run.planned};
}

void Membership::listen(const store::History& history, Listener listener) {
  note_history(history);
  listener_ = std::move(listener);
  ++epoch_;
  for (auto& [run, peer] : peers_) peer.offset = in_history_[run].first;
  next_poll_ = {};
}

bool Membership::is_caught_up() const {
  return has_read_log_ && std::ranges::all_of(peers_, [](const auto& entry) {
           return entry.second.offset >= entry.second.required;
         });
}

std::optional<Member> Membership::seen_alive(Instant since) const {
  for (const auto& [run, peer] : peers_) {
    if (claims_.has(run) && peer.journal == Peer::Journal::growing && peer.planned && !peer.is_gone() &&
        peer.alive_at >= since) {
      return peer.member;
    }
  }
  return std::nullopt;
}

bool Membership::left_properly(RunId run) const {
  const auto found = peers_.find(run);
  return found != peers_.end() && found->second.left;
}

Instant Membership::advance(Instant now) {
  if (state_ == State::left) return Instant::max();
  if (!syncing_) evict_the_dead(now);
  if (!syncing_ && now >= next_poll_) start_sync(std::nullopt, {});
  return syncing_ ? Instant::max() : next_poll_;
}

void Membership::evict_the_dead(Instant now) {
  for (auto& [run, peer] : peers_) {
    if (!claims_.has(run)) continue;
    const Duration silence = now - peer.heard_at;
    const Duration lease = peer.member.lease;
    if (state_ == State::outside ? peer.journal != Peer::Journal::growing || silence > lease / 4
                                 : silence > std::min<Duration>(lease / 2, 10s)) {
      query_liveness(peer, now);
    }
    if ((peer.is_gone() || silence > 2 * lease) && can_propose()) {
      const auto say = [who = describe(peer.member.owner), gone = peer.is_gone(), lease](bool won) {
        if (!won) return;
        log::info(gone ? fmt::format("The run of {} died; taking over its tasks", who)
                       : fmt::format("The run of {} has been silent for {}; taking over its tasks", who,
                                     to_string(2 * lease)));
      };
      return propose({.kind = Claim::Kind::evict, .member = {.run = run}}, say);
    }
    if (silence > std::min<Duration>(lease / 2, 10s) && !peer.is_gone() &&
        !std::exchange(peer.logged_silence, true)) {
      log::info(
          fmt::format("The run of {} is silent, but may be alive; waiting up to {} for its lease to end",
                      describe(peer.member.owner), to_string(2 * lease - silence)));
    }
  }
}

void Membership::query_liveness(Peer& peer, Instant now) {
  const Duration between = std::min<Duration>(peer.member.lease / 4, state_ == State::outside ? 5s : 20s);
  if (peer.query != Peer::Query::none || (peer.asked_at && now < *peer.asked_at + between)) return;
  peer.query = Peer::Query::asking;
  peer.asked_at = now;
  async_->run(
      IoQueue::queries, [is_gone = is_gone_, owner = peer.member.owner] { return is_gone(owner); },
      [this, run = peer.member.run](bool gone) {
        if (const auto found = peers_.find(run); found != peers_.end()) {
          found->second.query = gone ? Peer::Query::gone : Peer::Query::none;
        }
      });
}

void Membership::propose(Claim claim, std::function<void(bool)> then) {
  ensure(can_propose(), "one entry is proposed at a time");
  claim.author = self_.run;
  claim.generation = std::max(claims_.generation() + 2, least_generation_);
  if (claim.kind == Claim::Kind::create || claim.kind == Claim::Kind::join) claim.member = self_;
  start_sync(std::move(claim), std::move(then));
}

void Membership::start_sync(std::optional<Claim> proposal, std::function<void(bool)> then) {
  syncing_ = true;
  Sync plan{.began = async_->now(),
            .epoch = epoch_,
            .first = !has_read_log_,
            .keeps_records = listener_.has_value(),
            .tail = tail_};
  const bool evicts = proposal && proposal->kind == Claim::Kind::evict;
  // A claim is in a race, so it does not stop to read journals.
  for (const auto& [run, peer] : peers_) {
    const bool is_subject = evicts && proposal->member.run == run;
    if (is_subject) plan.subject_is_gone = peer.is_gone();
    if (proposal ? is_subject : claims_.has(run) || peer.offset < peer.required) {
      plan.reads.push_back({run, peer.offset, peer.seen});
    }
  }
  plan.proposal = std::move(proposal);
  async_->run(
      IoQueue::journal,
      [plan = std::move(plan), disk = disk_, journal = journal_]() mutable {
        perform(plan, *disk, *journal);
        return std::move(plan);
      },
      [this, then = std::move(then)](Sync&& done) {
        syncing_ = false;
        apply_sync(done);
        if (then) then(done.won);
      });
}

void Membership::perform(Sync& sync, store::Disk& disk, store::JournalWriter& journal) {
  for (Sync::Read& read : sync.reads) {
    Diagnostics reported_by_replay;
    const auto visit = [&](store::Record&& record) {
      read.planned = read.planned || std::holds_alternative<record::Planned>(record);
      if (sync.keeps_records) read.records.push_back(std::move(record));
    };
    read.offset = store::read_journal(disk, read.run, read.offset, visit, reported_by_replay);
  }
  const ClaimLog claims(disk);
  if (sync.proposal) {
    using Kind = Claim::Kind;
    Claim& claim = *sync.proposal;
    sync.tried = true;
    if (claim.kind == Kind::share || claim.kind == Kind::release || claim.kind == Kind::leave) {
      claim.journal_length = journal.flush();
    } else if (claim.kind == Kind::evict) {
      const Sync::Read& read = sync.reads.front();
      claim.journal_length = read.offset;
      sync.tried = sync.subject_is_gone || read.offset <= read.seen;
    }
    sync.won = sync.tried && claims.append(sync.tail + 1, claim);
  }
  sync.page = sync.first ? claims.read_current() : claims.read_after(sync.tail + (sync.won ? 1 : 0));
}

void Membership::apply_sync(Sync& sync) {
  const Instant now = async_->now();
  for (Sync::Read& read : sync.reads) {
    Peer& peer = peers_.at(read.run);
    if (read.offset > peer.seen) {
      if (peer.journal == Peer::Journal::read) peer.journal = Peer::Journal::growing;
      peer.heard_at = now;
      peer.alive_at = peer.read_at;
      peer.seen = read.offset;
      peer.logged_silence = false;
    }
    peer.read_at = sync.began;
    if (peer.journal == Peer::Journal::unread) peer.journal = Peer::Journal::read;
    peer.planned = peer.planned || read.planned;
    if (sync.epoch != epoch_) continue;
    peer.offset = read.offset;
    for (store::Record& record : read.records) listener_->on_record(std::move(record));
    // What is still missing on its own host, or after this long, was lost or removed.
    if (peer.member.owner.process.host == self_.owner.process.host || now > peer.required_at + self_.lease) {
      peer.required = std::min(peer.required, peer.offset);
    }
  }

  if (sync.won) apply(*sync.proposal, now);
  for (const Claim& claim : sync.page.entries) apply(claim, now);
  tail_ = sync.page.after + sync.page.entries.size();
  const bool advanced = tail_ > sync.tail;
  awaits_entry_ = sync.page.damaged || (!advanced && (awaits_entry_ || sync.tried));
  if (!sync.page.damaged || advanced) damaged_since_.reset();
  if (sync.page.damaged && !damaged_since_) damaged_since_ = now;
  if (damaged_since_ && now > *damaged_since_ + kWritingAnEntry) {
    log::warning(fmt::format("{} is damaged, and is passed over", ClaimLog(*disk_).full_path(++tail_)));
    apply({}, now);
    damaged_since_.reset();
  }
  if (tail_ > sync.tail && !damaged_since_ && sync.page.damaged) awaits_entry_ = false;
  has_read_log_ = true;

  if (listener_) {
    std::erase_if(peers_, [&](const auto& entry) {
      return !claims_.has(entry.first) && entry.second.offset >= entry.second.required;
    });
  }
  // Every member reads every journal, so many members must each read less often.
  const auto slowdown = static_cast<std::int64_t>(std::max<std::size_t>(claims_.size() / 8, 1));
  const bool waits = awaits_entry_ || !is_caught_up() || state_ == State::outside || sync.epoch != epoch_;
  const Instant next = now + std::min((waits ? kQuickPoll : kPoll) * slowdown, self_.lease / 4);
  next_poll_ = sync.proposal ? std::min(next_poll_, next) : next;
  if (!is_caught_up() && advanced) next_poll_ = now;
}

void Membership::apply(const Claim& claim, Instant now) {
  using Kind = Claim::Kind;
  const std::vector<TaskNames> changed = claims_.apply(claim);
  if (claim.author == self_.run && claim.kind != Kind::evict) {
    own_generation_ = claims_.generation();
    state_ = claim.kind == Kind::leave ? State::left : State::entered;
  } else if (claim.kind == Kind::create || claim.kind == Kind::join) {
    const auto [offset, planned] = in_history_[claim.author];
    peers_[claim.author] = {
        .member = claim.member, .offset = offset, .seen = offset, .heard_at = now, .planned = planned};
  }
  if (const auto author = peers_.find(claim.author); author != peers_.end()) author->second.heard_at = now;

  const RunId subject = claim.kind == Kind::evict ? claim.member.run : claim.author;
  if (claim.kind == Kind::evict) evicted_.push_back(subject);
  if (const auto found = peers_.find(subject); found != peers_.end()) {
    Peer& peer = found->second;
    peer.left = claim.kind == Kind::leave;
    if (claim.journal_length > peer.required) {
      peer.required = claim.journal_length;
      peer.required_at = now;
    }
  }
  if (listener_ && !changed.empty()) listener_->on_claims_changed(changed);
}

}  // namespace packrun::multijob
