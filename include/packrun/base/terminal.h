#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "packrun/base/environment.h"

// Styled text for a terminal: its capabilities, colours, column widths and line wrapping.
namespace packrun {

/// What the terminal or file that takes the output can show.
struct Terminal {
  bool interactive = false;
  bool colour = false;
  bool unicode = false;
  std::size_t columns = 80;
  std::size_t rows = 24;
};

Terminal detect_terminal(int fd, const Environment& environment);

enum class Style { plain, bold, faint, good, bad, busy, warning };

/// A line of styled text. Control characters in the text are escaped, as by printable().
class StyledLine {
 public:
  StyledLine() = default;
  explicit StyledLine(std::string_view text, Style style = Style::plain) { add(text, style); }

  StyledLine& add(std::string_view text, Style style = Style::plain);
  /// Adds spaces up to a column.
  StyledLine& pad_to(std::size_t column);
  std::size_t width() const;
  /// Truncates the line to a width, and marks the cut with dots.
  StyledLine& clip(std::size_t columns);
  /// The line as text, without trailing spaces or a newline.
  std::string render(bool colour) const;

 private:
  struct Segment {
    std::string text;
    Style style;
  };
  std::vector<Segment> segments_;
};

using StyledLines = std::vector<StyledLine>;

/// The columns that well-formed, printable text takes.
std::size_t display_width(std::string_view text);
/// Adds `text` after `first`, broken at spaces to fit. Later lines are indented to where it began.
/// A word that is too long, such as a path, stays whole so that it can be copied.
void wrap(StyledLines& lines, StyledLine first, std::string_view text, std::size_t columns,
          Style style = Style::plain);
std::string render(const StyledLines& lines, const Terminal& terminal);

}  // namespace packrun
