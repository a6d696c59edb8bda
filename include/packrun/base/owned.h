#pragma once

#include <unistd.h>

#include <utility>

namespace packrun {

/// Owns a handle for which negative means none.
template <typename Id, auto Release>
class Owned {
 public:
  Owned() = default;
  explicit Owned(Id id) : id_(id) {}
  Owned(Owned&& other) noexcept : id_(other.release()) {}
  Owned& operator=(Owned&& other) noexcept {
    Owned old(std::exchange(id_, other.release()));
    return *this;
  }
  ~Owned() { (void)close(); }

  Id get() const { return id_; }
  explicit operator bool() const { return id_ >= 0; }
  Id release() noexcept { return std::exchange(id_, -1); }

  /// Writers call this themselves, since a network file system may report a full quota only here.
  [[nodiscard]] bool close() noexcept { return id_ < 0 || Release(release()) >= 0; }

 private:
  Id id_ = -1;
};

using Fd = Owned<int, ::close>;

}  // namespace packrun
