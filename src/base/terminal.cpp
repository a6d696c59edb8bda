#include "packrun/base/terminal.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <cwchar>
#include <utility>

#include "packrun/base/ids.h"
#include "packrun/base/text.h"

namespace packrun {
namespace {

/// A locale in which wcwidth knows all of Unicode, whatever the user's is. Null if there is none.
locale_t unicode_locale() {
  locale_t locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  return locale != nullptr ? locale : newlocale(LC_CTYPE_MASK, "en_US.UTF-8", nullptr);  // For RHEL 7.
}

/// A character that the C library does not know takes one column.
std::size_t columns_of(const Utf8Character& character) {
  if (!character.code || *character.code < 0x80) return 1;
  static locale_t unicode = unicode_locale();
  locale_t previous = uselocale(unicode);
  const int columns = wcwidth(static_cast<wchar_t>(*character.code));
  uselocale(previous);
  return columns < 0 ? 1 : static_cast<std::size_t>(columns);
}

/// The length of the longest prefix of `text` that fits in `columns`.
std::size_t bytes_that_fit(std::string_view text, std::size_t columns) {
  std::size_t length = 0;
  for (std::size_t used = 0; !text.empty();) {
    const Utf8Character character = take_character(text);
    used += columns_of(character);
    if (used > columns) break;
    length += character.bytes.size();
  }
  return length;
}

bool locale_is_utf8(const Environment& environment) {
  for (const char* name : {"LC_ALL", "LC_CTYPE", "LANG"}) {
    const std::string value = lower(lookup(environment, name).value_or(""));
    if (!value.empty()) return wildcard_match("*utf*8*", value);
  }
  return false;
}

}  // namespace

Terminal detect_terminal(int fd, const Environment& environment) {
  Terminal terminal{.interactive = isatty(fd) == 1, .unicode = locale_is_utf8(environment)};
  terminal.colour = terminal.interactive && lookup(environment, "NO_COLOR").value_or("").empty() &&
                    lookup(environment, "TERM") != "dumb";
  winsize size{};
  if (ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 && size.ws_row > 0) {
    terminal.columns = size.ws_col;
    terminal.rows = size.ws_row;
  }
  return terminal;
}

std::size_t display_width(std::string_view text) {
  std::size_t width = 0;
  while (!text.empty()) width += columns_of(take_character(text));
  return width;
}

StyledLine& StyledLine::add(std::string_view text, Style style) {
  if (!text.empty()) segments_.push_back({printable(text), style});
  return *this;
}

StyledLine& StyledLine::pad_to(std::size_t column) {
  return add(std::string(column - std::min(column, width()), ' '));
}

std::size_t StyledLine::width() const {
  std::size_t width = 0;
  for (const auto& segment : segments_) width += display_width(segment.text);
  return width;
}

StyledLine& StyledLine::clip(std::size_t columns) {
  if (width() <= columns) return *this;
  const std::string mark(std::min<std::size_t>(columns, 3), '.');
  std::size_t room = columns - mark.size();
  for (auto& segment : segments_) {
    const std::size_t wanted = display_width(segment.text);
    segment.text.resize(bytes_that_fit(segment.text, room));
    room -= std::min(room, wanted);
  }
  std::erase_if(segments_, [](const Segment& segment) { return segment.text.empty(); });
  return add(mark, Style::faint);
}

std::string StyledLine::render(bool colour) const {
  constexpr std::array<std::string_view, 7> codes{"", "1", "2", "32", "31", "36", "33"};
  std::string text;
  for (const auto& segment : segments_) {
    const bool styled = colour && segment.style != Style::plain;
    text += styled ? fmt::format("\x1b[{}m{}\x1b[0m", codes[index_of(segment.style)], segment.text)
                   : segment.text;
  }
  text.erase(text.find_last_not_of(' ') + 1);
  return text;
}

void wrap(StyledLines& lines, StyledLine first, std::string_view text, std::size_t columns, Style style) {
  constexpr std::size_t kMinColumns = 10;
  const std::size_t indent = first.width();
  const std::size_t room = std::max(columns, indent + kMinColumns) - indent;
  const std::string shown = printable(text);
  std::string_view rest = shown;
  do {
    std::size_t length = bytes_that_fit(rest, room);
    const auto space = rest.rfind(' ', length);
    if (length < rest.size())
      length = space != std::string_view::npos && space > 0 ? space : rest.find(' ', length);
    lines.push_back(std::exchange(first, StyledLine().pad_to(indent)).add(rest.substr(0, length), style));
    rest = trim(rest.substr(std::min(length, rest.size())));
  } while (!rest.empty());
}

std::string render(const StyledLines& lines, const Terminal& terminal) {
  std::string text;
  for (const auto& line : lines) text.append(line.render(terminal.colour)).append("\n");
  return text;
}

}  // namespace packrun
