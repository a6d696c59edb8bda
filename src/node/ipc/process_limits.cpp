#include "node/ipc/process_limits.h"

#include <sys/resource.h>
#include <sys/stat.h>

#include <array>
#include <charconv>

#include "packrun/base/text.h"

namespace packrun::node {
namespace {

struct LimitKind {
  decltype(RLIMIT_STACK) resource;
  std::uint64_t unit;  // The unit in which bash prints the limit.
};

constexpr std::array<LimitKind, 5> kLimitKinds{{{RLIMIT_STACK, 1024},
                                                {RLIMIT_NOFILE, 1},
                                                {RLIMIT_CORE, 1024},
                                                {RLIMIT_NPROC, 1},
                                                {RLIMIT_MEMLOCK, 1024}}};

}  // namespace

std::optional<ProcessLimits> ProcessLimits::parse(std::string_view listing) {
  const auto figures = words(listing);
  if (figures.size() != 1 + kLimitKinds.size()) return std::nullopt;
  ProcessLimits limits;
  std::from_chars(figures[0].data(), figures[0].data() + figures[0].size(), limits.mask, 8);
  for (std::size_t index = 0; index < kLimitKinds.size(); ++index) {
    const auto figure = parse_integer(figures[index + 1]);
    limits.soft.push_back(figure ? static_cast<std::uint64_t>(*figure) * kLimitKinds[index].unit
                                 : RLIM_INFINITY);
  }
  return limits;
}

ProcessLimits ProcessLimits::current() {
  ProcessLimits limits{.mask = umask(0)};
  umask(limits.mask);
  for (const LimitKind& kind : kLimitKinds) {
    rlimit limit{};
    getrlimit(kind.resource, &limit);
    limits.soft.push_back(limit.rlim_cur);
  }
  return limits;
}

void ProcessLimits::apply() const {
  umask(mask);
  for (std::size_t index = 0; index < soft.size(); ++index) {
    rlimit limit{};
    getrlimit(kLimitKinds.at(index).resource, &limit);
    limit.rlim_cur = soft[index];
    setrlimit(kLimitKinds.at(index).resource, &limit);
  }
}

}  // namespace packrun::node
