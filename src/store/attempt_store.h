#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <string>

#include "packrun/store/history.h"

namespace packrun::store {

/// Where a replay keeps its attempts. A reference is valid until the next call.
class AttemptStore {
 public:
  virtual ~AttemptStore() = default;
  virtual std::uint32_t size() const = 0;
  virtual const AttemptRow& get(std::uint32_t index) = 0;
  virtual AttemptRow& change(std::uint32_t index) = 0;
  virtual void add(const AttemptRow& row) = 0;
  virtual void clear() = 0;
};

class AttemptsInMemory final : public AttemptStore {
 public:
  explicit AttemptsInMemory(std::deque<AttemptRow>& rows) : rows_(rows) {}
  std::uint32_t size() const override { return static_cast<std::uint32_t>(rows_.size()); }
  const AttemptRow& get(std::uint32_t index) override { return rows_[index]; }
  AttemptRow& change(std::uint32_t index) override { return rows_[index]; }
  void add(const AttemptRow& row) override { rows_.push_back(row); }
  void clear() override { rows_.clear(); }

 private:
  std::deque<AttemptRow>& rows_;
};

/// Holds a few megabytes of rows. Any more go to a file that is made at `scratch_path` and at once loses
/// its name. Calls throw SaveError.
std::unique_ptr<AttemptStore> attempts_on_disk(std::string scratch_path);

}  // namespace packrun::store
