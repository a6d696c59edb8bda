#pragma once

#include <memory>
#include <string>
#include <vector>

#include "packrun/base/environment.h"
#include "packrun/view/observer.h"

namespace packrun::view {

/// The HTTP server of `packrun dashboard`.
/// It serves the live page and tasks' logs on loopback, to whoever knows its random token.
class Dashboard {
 public:
  /// Listens at once. Port 0 takes a free one. Throws UserError.
  Dashboard(Observer observer, int port);
  ~Dashboard();

  /// The link, and how to reach it from another machine.
  std::vector<std::string> directions(const Environment& environment) const;
  /// Returns only if the socket fails.
  void serve();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace packrun::view
