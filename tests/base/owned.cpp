#include "packrun/base/owned.h"

#include <fcntl.h>

#include "support/catch.h"

namespace packrun {
namespace {

TEST_CASE("a handle is closed once, by its last owner") {
  const auto is_open = [](int fd) { return fcntl(fd, F_GETFD) != -1; };
  Fd first(open("/dev/null", O_RDONLY));
  Fd second(open("/dev/null", O_RDONLY));
  const int replaced = first.get();
  const int moved = second.get();
  first = std::move(second);
  CHECK_FALSE(is_open(replaced));
  CHECK(is_open(moved));
  { const Fd last(std::move(first)); }
  CHECK_FALSE(is_open(moved));
}

}  // namespace
}  // namespace packrun
