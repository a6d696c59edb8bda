#include "packrun/workflow/range.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "packrun/base/error.h"
#include "packrun/base/ranges.h"
#include "packrun/base/reporter.h"
#include "packrun/base/text.h"
#include "packrun/workflow/bounds.h"

namespace packrun::workflow {
namespace {

constexpr std::size_t kMostDigits = 18;

RangePart parse_range_part(std::string_view part, std::string_view whole) {
  const auto malformed = [&] {
    return UserError(fmt::format("{} is not a range", excerpt(whole)),
                     R"(write one like "1-100", "0-99:5" or "1,3,7-9")");
  };
  const auto number = [&](std::string_view text) {
    text = trim(text);
    if (text.empty() || text.find_first_not_of("0123456789") != std::string_view::npos) throw malformed();
    if (text.size() > kMostDigits) {
      throw UserError(fmt::format("the number {} is too large", excerpt(text)),
                      fmt::format("the limit is {} digits", kMostDigits));
    }
    return static_cast<std::uint64_t>(parse_integer(text).value_or(0));
  };
  const auto halves = split(part, ':');
  const auto ends = split(halves.front(), '-');
  if (halves.size() > ends.size() || ends.size() > 2) throw malformed();
  RangePart span{.first = number(ends.front()), .stride = halves.size() == 2 ? number(halves.back()) : 1};
  const std::uint64_t last = number(ends.back());
  if (span.stride == 0)
    throw UserError(fmt::format("the range {} has a step of 0", excerpt(whole)), "use 1 or more");
  if (last + 1 < span.first || (last < span.first && part != whole)) {
    throw UserError(fmt::format("the range {} runs backwards", excerpt(part)),
                    "put the smaller number first");
  }
  span.count = last < span.first ? 0 : (last - span.first) / span.stride + 1;
  if (trim(ends.front()).starts_with('0')) span.digits = trim(ends.front()).size();
  return span;
}

}  // namespace

std::vector<RangePart> parse_range(std::string_view text) {
  if (contains(text, '%')) {
    throw UserError(fmt::format("the range {} has a cap", excerpt(text)),
                    "leave out the %; to cap what runs at once, use [limits] and `uses`");
  }
  std::vector<RangePart> range;
  std::uint64_t total = 0;
  for (const auto part : split(text, ',')) {
    range.push_back(parse_range_part(part, text));
    total += range.back().count;
    if (total > bounds::kItems) {
      throw UserError(
          fmt::format("the range {} has more than the limit of {} items", excerpt(text), bounds::kItems),
          "let each task do a block of numbers, as with \"0-999999999:1000\"");
    }
  }
  return range;
}

void for_each_number(const std::vector<RangePart>& range,
                     const std::function<void(std::string_view)>& visit) {
  // Zeros come before the digits, so that padding is a matter of where the view starts.
  std::array<char, 2 * kMostDigits> buffer{};
  buffer.fill('0');
  char* const digits = buffer.data() + kMostDigits;
  for (const RangePart& span : range) {
    for (std::uint64_t i = 0; i < span.count; ++i) {
      char* const end = std::to_chars(digits, digits + kMostDigits, span.first + i * span.stride).ptr;
      visit(std::string_view(std::min(digits, end - span.digits), end));
    }
  }
}

}  // namespace packrun::workflow
