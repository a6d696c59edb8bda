#include "packrun/base/json_writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "packrun/base/text.h"

namespace packrun {
namespace {

/// Appends `text` with JSON's escapes. With `for_html`, `<` is escaped too.
void append_escaped(std::string& json, std::string_view text, bool for_html) {
  while (!text.empty()) {
    const Utf8Character character = take_character(text);
    if (!character.code || character.is_control() || (for_html && character.code == U'<')) {
      json += fmt::format("\\u{:04x}", static_cast<std::uint32_t>(character.code.value_or(U'\uFFFD')));
    } else {
      if (character.bytes == "\"" || character.bytes == "\\") json += '\\';
      json += character.bytes;
    }
  }
}

}  // namespace

std::string json_quote(std::string_view text) {
  std::string json = "\"";
  append_escaped(json, text, false);
  return json + '"';
}

JsonWriter& JsonWriter::raw(std::string_view json) {
  if (std::exchange(needs_comma_, true)) text_ += ',';
  text_ += json;
  return *this;
}

JsonWriter& JsonWriter::open(char bracket) {
  raw({&bracket, 1});
  needs_comma_ = false;
  return *this;
}

JsonWriter& JsonWriter::close(char bracket) {
  text_ += bracket;
  needs_comma_ = true;
  return *this;
}

JsonWriter& JsonWriter::key(std::string_view name) {
  raw("\"").text_.append(name).append("\":");
  needs_comma_ = false;
  return *this;
}

JsonWriter& JsonWriter::value(std::string_view text) {
  const auto plain = [](unsigned char c) {
    return c >= ' ' && c < 0x7F && c != '"' && c != '\\' && c != '<';
  };
  raw("\"");
  if (std::ranges::all_of(text, plain)) {
    text_ += text;
  } else {
    append_escaped(text_, text, true);
  }
  text_ += '"';
  return *this;
}

JsonWriter& JsonWriter::value(double number) {
  return std::isfinite(number) ? raw(fmt::format("{}", number)) : null();
}

JsonWriter& JsonWriter::fixed(double number, int decimals) {
  return std::isfinite(number) ? raw(fmt::format("{:.{}f}", number, decimals)) : null();
}

JsonWriter& JsonWriter::rounded(double number, int decimals) {
  const double scale = std::pow(10.0, decimals);
  return value(std::round(number * scale) / scale);
}

JsonWriter& JsonWriter::rounded(const std::vector<double>& numbers, int decimals) {
  begin_array();
  for (const double number : numbers) rounded(number, decimals);
  return end_array();
}

}  // namespace packrun
