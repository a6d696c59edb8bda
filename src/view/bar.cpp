#include "view/bar.h"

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
             std::vector<Share> shares) {
  for (auto& share : shares) {
    share.amount = std::clamp(share.amount, 0.0, whole);
    whole -= share.amount;
  }
  shares.push_back({whole, Style::faint, "·", "."});
  std::erase_if(shares, [](const Share& share) { return share.amount <= 0; });
  double left = 0;
  for (const auto& share : shares) left += share.amount;
  if (shares.empty()) line.add(repeated(terminal.unicode ? "·" : ".", cells), Style::faint);
  for (std::size_t i = 0; i < shares.size(); ++i) {
    const auto fair =
        static_cast<std::size_t>(std::lround(shares[i].amount / left * static_cast<double>(cells)));
    const std::size_t taken = std::clamp<std::size_t>(fair, 1, cells - (shares.size() - 1 - i));
    line.add(repeated(terminal.unicode ? shares[i].unicode : shares[i].ascii, taken), shares[i].style);
    cells -= taken;
    left -= shares[i].amount;
  }
}

}  // namespace packrun::view
