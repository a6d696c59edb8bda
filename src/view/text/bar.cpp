#include "view/text/bar.h"

#include <algorithm>
#include <cmath>
#include <string>

namespace packrun::view {
namespace {

std::string repeated(std::string_view piece, std::size_t count) {
  std::string text;
  for (; count > 0; --count) text += piece;
  return text;
}

}  // namespace

void add_bar(StyledLine& line, const Terminal& terminal, std::size_t cells, double whole,
             std::vector<BarSegment> segments) {
  for (auto& segment : segments) {
    segment.amount = std::clamp(segment.amount, 0.0, whole);
    whole -= segment.amount;
  }
  segments.push_back({whole, Style::faint, "·", "."});
  std::erase_if(segments, [](const BarSegment& segment) { return segment.amount <= 0; });
  double left = 0;
  for (const auto& segment : segments) left += segment.amount;
  if (segments.empty()) line.add(repeated(terminal.unicode ? "·" : ".", cells), Style::faint);
  for (std::size_t i = 0; i < segments.size(); ++i) {
    const auto fair =
        static_cast<std::size_t>(std::lround(segments[i].amount / left * static_cast<double>(cells)));
    const std::size_t taken = std::clamp<std::size_t>(fair, 1, cells - (segments.size() - 1 - i));
    line.add(repeated(terminal.unicode ? segments[i].unicode : segments[i].ascii, taken), segments[i].style);
    cells -= taken;
    left -= segments[i].amount;
  }
}

}  // namespace packrun::view
