#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "packrun/base/string_pool.h"
#include "packrun/store/disk.h"
#include "packrun/store/records.h"

// How runs agree on who runs what, with no server and no lock. They keep one log of numbered files, and
// an entry counts only if its author was the one to link() the next number. So every decision is made
// knowing all those before it.
namespace packrun::multijob {

/// Tasks of one step, by name, since runs number them differently.
struct TaskNames {
  std::string step;
  std::vector<std::string> items;

  PACKRUN_FIELDS(step, items)
};

/// What a run says of itself when it enters.
struct Member {
  RunId run{};
  store::RunOwner owner;
  Duration lease{};
  Hash digest = 0;  ///< Of its workflow and items.

  PACKRUN_FIELDS(run, owner, lease, digest)
};

/// One entry of the log. The order of its fields is the file format.
struct Claim {
  enum class Kind : std::uint8_t {
    stay = 0,     ///< Its author is still there. Also stands for an entry that is damaged.
    create = 1,   ///< There were no members. `member` enters, and holds everything.
    join = 2,     ///< `member` enters, and holds nothing.
    share = 3,    ///< Its author held everything, and now only `tasks` and `counters`.
    take = 4,     ///< It holds `tasks` too, and `counters` in all.
    release = 5,  ///< It no longer holds `tasks`, and holds `counters` in all.
    own = 6,      ///< It is the only member, and holds everything.
    leave = 7,
    evict = 8,  ///< `member.run` is dead.
  };

  Kind kind = Kind::stay;
  RunId author{};
  /// Rises by two with each entry. Its author lists tasks in this generation, and runs them in the next.
  store::Generation generation = 0;
  Member member;
  /// How much of the journal of the run that lets tasks go must be read before any of them is taken.
  std::uint64_t journal_length = 0;
  std::vector<TaskNames> tasks;
  std::vector<std::int32_t> counters;  ///< In the order of `[limits]`.

  PACKRUN_FIELDS(kind, author, generation, member, journal_length, tasks, counters)
};

/// The files of the log, numbered from 1. They are never removed: a run that was frozen could otherwise
/// take a number for the second time.
class ClaimLog {
 public:
  struct Page {
    std::uint64_t after = 0;  ///< The number before its first entry.
    std::vector<Claim> entries;
    bool damaged = false;  ///< The next file is there, but is not whole, or not yet.
  };

  explicit ClaimLog(store::Disk& disk) : disk_(&disk) {}

  /// From the latest `found` on.
  Page read_current() const;
  Page read_after(std::uint64_t number) const;
  /// False if another run was first.
  bool append(std::uint64_t number, const Claim& claim) const;
  std::string full_path(std::uint64_t number) const;

 private:
  store::Disk* disk_;
};

/// What the entries so far come to.
class ClaimTable {
 public:
  /// Returns the tasks that were taken or let go by name.
  std::vector<TaskNames> apply(const Claim& claim);

  store::Generation generation() const { return generation_; }
  std::size_t size() const { return members_.size(); }
  std::vector<Member> members() const;
  bool has(RunId run) const { return members_.contains(run); }
  /// The member that holds everything, if one does.
  std::optional<RunId> sole() const { return sole_; }
  std::optional<RunId> holder(std::string_view step, std::string_view item) const;
  /// All tasks that are held by name.
  std::vector<TaskNames> held() const;
  int counter_held_by_others(std::size_t counter, RunId self) const;

 private:
  struct MemberState {
    Member member;
    std::vector<std::int32_t> counters;
    std::map<std::string, std::vector<std::uint32_t>> taken;  // Some it may have let go since.
  };
  struct StepHolders {
    StringPool items;
    std::vector<std::optional<RunId>> holders;
  };

  std::vector<TaskNames> held_by(RunId run) const;
  void set_holder(const std::vector<TaskNames>& tasks, std::optional<RunId> run);

  std::map<RunId, MemberState> members_;
  std::map<std::string, StepHolders, std::less<>> steps_;
  std::optional<RunId> sole_;
  store::Generation generation_ = 0;
};

}  // namespace packrun::multijob
