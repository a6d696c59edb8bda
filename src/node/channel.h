#pragma once

#include <poll.h>

#include <span>
#include <string>
#include <vector>

#include "node/protocol.h"
#include "packrun/base/owned.h"

namespace packrun::node {

/// Messages over a socket. It never blocks, so a stuck peer holds up nobody.
template <class Out, class In>
class Channel {
 public:
  explicit Channel(Fd socket) : socket_(std::move(socket)) {}

  int descriptor() const { return socket_.get(); }
  void queue(const Out& message);
  bool has_unsent() const { return !unsent_.empty(); }
  /// Sends as much as the socket takes. To a peer that has gone, it is dropped.
  void flush();
  /// Adds what has arrived. False once the peer has gone.
  [[nodiscard]] bool receive(std::vector<In>& messages);

 private:
  Fd socket_;
  std::string unsent_;
  std::string unread_;
};

extern template class Channel<ToKeeper, FromKeeper>;
extern template class Channel<FromKeeper, ToKeeper>;

/// poll(2), to the microsecond. False if a signal cut it short.
bool wait_until(std::span<pollfd> descriptors, Instant deadline);

}  // namespace packrun::node
