#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "packrun/view/observer.h"

namespace packrun::view {

struct Request {
  std::string method;
  std::string path;
  std::map<std::string, std::string> parameters;
};

struct Reply {
  int status = 200;
  std::string body;
  std::string type = "text/plain; charset=utf-8";
  std::string location;  ///< For a redirection.
};

/// What the dashboard answers, apart from HTTP. The token is a part of every path, and whatever comes
/// before it is taken for a proxy's prefix. No path names a file. Any thread may call.
class Site {
 public:
  Site(Observer observer, std::string token);

  Reply answer(const Request& request);

 private:
  /// What follows the token in the path.
  std::optional<std::string_view> after_token(std::string_view path) const;
  Reply resource(std::string_view name, const Request& request);
  const std::string& data();

  std::mutex mutex_;
  Observer observer_;
  std::string token_;
  std::string data_;
  Instant data_expires_;
};

}  // namespace packrun::view
