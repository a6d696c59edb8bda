#include "packrun/base/json_writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "packrun/base/text.h"

namespace packrun {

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
  if (std::all_of(text.begin(), text.end(), plain)) {
    raw("\"").text_.append(text) += '"';
    return *this;
  }
  raw("");
  for (const char c : json_quote(text))
    text_ += c == '<' ? std::string_view("\\u003c") : std::string_view(&c, 1);
  return *this;
}

JsonWriter& JsonWriter::value(double number) {
  return std::isfinite(number) ? raw(fmt::format("{}", number)) : null();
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
