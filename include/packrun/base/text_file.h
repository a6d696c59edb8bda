#pragma once

#include <string>
#include <string_view>

#include "packrun/base/units.h"

namespace packrun {

/// The bytes of a regular file. Throws a UserError that names no place, so the caller can add its own.
std::string read_bytes(const std::string& path, Bytes limit);

/// UTF-8 with LF line ends, from UTF-8, UTF-16 or Windows-1252 with any line ends. `file` is for messages.
/// Throws UserError.
std::string decode_text(std::string bytes, const std::string& file);

inline std::string read_text(const std::string& path, Bytes limit) {
  return decode_text(read_bytes(path, limit), path);
}

/// Like trim(), and also takes off the invisible characters that come along when text is pasted.
std::string_view trim_blanks(std::string_view text);

/// Takes the first line, without its line end, off `text`.
std::string_view take_line(std::string_view& text);

}  // namespace packrun
