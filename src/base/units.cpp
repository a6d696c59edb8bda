#include "packrun/base/units.h"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <ctime>
#include <optional>

#include "packrun/base/error.h"
#include "packrun/base/ranges.h"
#include "packrun/base/text.h"

namespace packrun {
namespace {

constexpr double kLargestSize = 0x1p56;                // 64P, so that sums of many sizes cannot overflow.
constexpr double kLongestSeconds = 100 * 366 * 864e2;  // A century.

/// Takes a leading decimal number off `text`. Unlike strtod it ignores the locale, signs and exponents.
std::optional<double> take_number(std::string_view& text) {
  double value = 0;
  double scale = 1;
  bool point = false;
  bool digits = false;
  for (; !text.empty(); text.remove_prefix(1)) {
    const char c = text.front();
    if (c == '.' && !point) {
      point = true;
    } else if (c >= '0' && c <= '9') {
      value = value * 10 + (c - '0');
      if (point) scale *= 10;
      digits = true;
    } else {
      break;
    }
  }
  text = trim(text);
  return digits ? std::optional(value / scale) : std::nullopt;
}

std::optional<double> size_unit(std::string_view unit) {
  if (unit == "b") return 1;
  const auto power = std::string_view("kmgtp").find(unit.substr(0, 1));
  if (unit.empty() || power == std::string_view::npos) return std::nullopt;
  unit.remove_prefix(1);
  if (!unit.empty() && unit != "b" && unit != "ib") return std::nullopt;
  return std::pow(1024.0, static_cast<double>(power + 1));
}

std::optional<double> seconds_in_units(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, double>, 6> units{
      {{"ms", 1e-3}, {"min", 60}, {"d", 86400}, {"h", 3600}, {"m", 60}, {"s", 1}}};
  double total = 0;
  do {
    const auto number = take_number(text);
    double unit = 0;
    for (const auto& [name, length] : units) {
      if (unit == 0 && text.starts_with(name)) {
        unit = length;
        text = trim(text.substr(name.size()));
      }
    }
    if (!number || unit == 0) return std::nullopt;
    total += *number * unit;
  } while (!text.empty());
  return total;
}

/// `H:M:S`, `D-H`, `D-H:M` or `D-H:M:S`.
std::optional<double> seconds_in_clock_form(std::string_view text) {
  const auto halves = split(text, '-');
  const auto fields = split(halves.back(), ':');
  if (halves.size() > 2 || fields.size() > 3 || (halves.size() == 1 && fields.size() != 3))
    return std::nullopt;
  const auto days = halves.size() == 2 ? parse_integer(halves[0]) : 0;
  if (!days) return std::nullopt;
  double total = static_cast<double>(*days) * 86400;
  double unit = 3600;
  for (const auto field : fields) {
    const auto number = parse_integer(field);
    if (!number) return std::nullopt;
    total += static_cast<double>(*number) * unit;
    unit /= 60;
  }
  return total;
}

std::string three_digits(double value) {
  std::string text = fmt::format("{:.{}f}", value, value < 10 ? 2 : value < 100 ? 1 : 0);
  if (!contains(text, '.')) return text;
  text.erase(text.find_last_not_of('0') + 1);
  if (text.back() == '.') text.pop_back();
  return text;
}

}  // namespace

Instant monotonic_now() { return std::chrono::time_point_cast<Duration>(std::chrono::steady_clock::now()); }
WallTime wall_now() { return std::chrono::time_point_cast<Duration>(std::chrono::system_clock::now()); }

WallTime steady_wall_now() {
  static const WallTime at_zero = wall_now() - monotonic_now().time_since_epoch();
  return at_zero + monotonic_now().time_since_epoch();
}

Bytes parse_size(std::string_view text) {
  const std::string shown = printable(trim(text));
  const std::string lowered = lower(trim(text));
  std::string_view rest = lowered;
  const auto number = take_number(rest);
  if (number && rest.empty()) {
    throw UserError(fmt::format("the size '{}' has no unit", shown),
                    fmt::format(R"(write "{0}G" or "{0}M")", shown));
  }
  const auto unit = size_unit(rest);
  if (!number || !unit) {
    throw UserError(fmt::format("'{}' is not a size", shown),
                    R"(write a size like "512M", "1.5G" or "10GB")");
  }
  if (!(*number * *unit <= kLargestSize)) {
    throw UserError(fmt::format("the size '{}' is too large", shown), "check its unit; the limit is 64P");
  }
  return Bytes{static_cast<std::int64_t>(std::ceil(*number * *unit))};
}

Duration parse_duration(std::string_view text) {
  const std::string shown = printable(trim(text));
  const std::string lowered = lower(trim(text));
  if (std::string_view rest = lowered; take_number(rest) && rest.empty()) {
    throw UserError(fmt::format("the duration '{}' has no unit, and schedulers disagree on it", shown),
                    fmt::format(R"(write "{0}s", "{0}m" or "{0}h")", shown));
  }
  const auto fields = split(lowered, ':');
  if (fields.size() == 2 && !contains(lowered, '-') && parse_integer(fields[0]) && parse_integer(fields[1])) {
    throw UserError(fmt::format("the duration '{}' could mean hours or minutes", shown),
                    fmt::format(R"(write "{0}h{1}m" or "{0}m{1}s")", fields[0], fields[1]));
  }
  auto seconds = seconds_in_units(lowered);
  if (!seconds) seconds = seconds_in_clock_form(lowered);
  if (!seconds) {
    throw UserError(fmt::format("'{}' is not a duration", shown),
                    R"(write one like "90s", "1h30m", "2d", "02:00:00" or "0-02:00")");
  }
  if (!(*seconds <= kLongestSeconds)) {
    throw UserError(fmt::format("the duration '{}' is longer than a century", shown), "check its unit");
  }
  return Duration{std::llround(*seconds * 1e6)};
}

std::string to_string(Bytes size) {
  constexpr std::string_view units = "BKMGTP";
  auto value = static_cast<double>(std::abs(size.count()));
  std::size_t unit = 0;
  for (; value >= 1024 && unit + 1 < units.size(); ++unit) value /= 1024;
  return fmt::format("{}{}{}", size.count() < 0 ? "-" : "", three_digits(value), units[unit]);
}

std::string to_string(Duration duration) {
  const double seconds = to_seconds(duration);
  if (seconds < 0) return "-" + to_string(-duration);
  if (seconds == 0) return "0s";
  if (seconds < 0.9995)
    return three_digits(seconds < 0.01 ? seconds * 1e3 : std::round(seconds * 1e3)) + "ms";
  if (seconds < 9.95) return three_digits(std::round(seconds * 10) / 10) + "s";
  const auto pair = [](std::int64_t small, std::int64_t per_large, char large_unit, char small_unit) {
    const std::string large = fmt::format("{}{}", small / per_large, large_unit);
    return small % per_large == 0 ? large : fmt::format("{}{}{}", large, small % per_large, small_unit);
  };
  if (seconds < 59.5) return fmt::format("{}s", std::llround(seconds));
  if (seconds < 3599.5) return pair(std::llround(seconds), 60, 'm', 's');
  if (seconds < 86370) return pair(std::llround(seconds / 60), 60, 'h', 'm');
  return pair(std::llround(seconds / 3600), 24, 'd', 'h');
}

std::string to_string(const Resources& resources) {
  std::string text = count_of(resources.cpus, "CPU") + ", " + to_string(resources.memory);
  return resources.gpus > 0 ? text + ", " + count_of(resources.gpus, "GPU") : text;
}

std::string local_time_text(WallTime time) {
  const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
  std::tm local{};
  ::localtime_r(&seconds, &local);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%d %H:%M:%S", &local)};
}

}  // namespace packrun
