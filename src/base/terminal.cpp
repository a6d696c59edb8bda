#include "packrun/base/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "packrun/base/ids.h"
#include "packrun/base/text.h"

namespace packrun {
namespace {

bool continues_character(char c) { return (static_cast<unsigned char>(c) & 0xC0U) == 0x80; }

/// By a character's first byte. From U+3000 on most are wide, and too generous a guess only leaves a gap.
std::size_t columns_of(char c) {
  return continues_character(c) ? 0 : static_cast<unsigned char>(c) >= 0xE3 ? 2 : 1;
}

/// The length in bytes of the longest start of `text` that fits.
std::size_t fitting(std::string_view text, std::size_t columns) {
  std::size_t length = 0;
  for (std::size_t used = 0; length < text.size(); ++length) {
    used += columns_of(text[length]);
    if (used > columns) break;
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
  for (const char c : text) width += columns_of(c);
  return width;
}

StyledLine& StyledLine::add(std::string_view text, Style style) {
  if (!text.empty()) spans_.push_back({printable(text), style});
  return *this;
}

StyledLine& StyledLine::pad_to(std::size_t column) {
  return add(std::string(column - std::min(column, width()), ' '));
}

std::size_t StyledLine::width() const {
  std::size_t width = 0;
  for (const auto& span : spans_) width += display_width(span.text);
  return width;
}

StyledLine& StyledLine::clip(std::size_t columns) {
  if (width() <= columns) return *this;
  const std::string mark(std::min<std::size_t>(columns, 3), '.');
  std::size_t room = columns - mark.size();
  for (auto& span : spans_) {
    const std::size_t wanted = display_width(span.text);
    span.text.resize(fitting(span.text, room));
    room -= std::min(room, wanted);
  }
  std::erase_if(spans_, [](const Segment& span) { return span.text.empty(); });
  return add(mark, Style::faint);
}

std::string StyledLine::render(bool colour) const {
  constexpr std::array<std::string_view, 7> codes{"", "1", "2", "32", "31", "36", "33"};
  std::string text;
  for (const auto& span : spans_) {
    if (colour && span.style != Style::plain) {
      text.append("\x1b[")
          .append(codes[index_of(span.style)])
          .append("m")
          .append(span.text)
          .append("\x1b[0m");
    } else {
      text += span.text;
    }
  }
  text.erase(text.find_last_not_of(' ') + 1);
  return text;
}

void wrap(StyledLines& lines, StyledLine first, std::string_view text, std::size_t columns, Style style) {
  constexpr std::size_t kLeastRoom = 10;
  const std::size_t indent = first.width();
  const std::size_t room = std::max(columns, indent + kLeastRoom) - indent;
  const std::string shown = printable(text);
  std::string_view rest = shown;
  do {
    std::size_t length = fitting(rest, room);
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
