#include "packrun/base/text_file.h"

#include <fmt/core.h>
#include <iconv.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <memory>

#include "packrun/base/error.h"
#include "packrun/base/files.h"
#include "packrun/base/ranges.h"
#include "packrun/base/reporter.h"
#include "packrun/base/text.h"

namespace packrun {
namespace {

using namespace std::string_view_literals;

constexpr auto kByteOrderMark = "\xEF\xBB\xBF"sv;
constexpr const char* kSaveAgain = "save it as plain text in UTF-8";

struct Converted {
  std::string text;  ///< Up to the first fault.
  bool whole = false;
};

Converted convert(std::string_view bytes, const char* encoding) {
  iconv_t opened = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(opened) == -1) {
    throw UserError(fmt::format("this system cannot read {} text", encoding), kSaveAgain);
  }
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
  Converted result;
  char* input = const_cast<char*>(bytes.data());  // iconv only reads through it.
  std::size_t input_left = bytes.size();
  std::array<char, 16384> buffer{};
  while (input_left > 0) {
    char* output = buffer.data();
    std::size_t output_left = buffer.size();
    const bool stopped =
        iconv(opened, &input, &input_left, &output, &output_left) == SIZE_MAX && errno != E2BIG;
    result.text.append(buffer.data(), output);
    if (stopped) return result;
  }
  result.whole = true;
  return result;
}

bool is_ascii(std::string_view text) {
  unsigned char bits = 0;
  for (const char c : text) bits |= static_cast<unsigned char>(c);
  return bits < 0x80;
}

const char* utf16_encoding(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xFE")) return "UTF-16LE";
  if (bytes.starts_with("\xFE\xFF")) return "UTF-16BE";
  // With no mark, it shows as a zero in every other byte of Latin text.
  if (bytes.size() < 4 || bytes.size() % 2 != 0) return nullptr;
  if (bytes[0] != 0 && bytes[1] == 0 && bytes[2] != 0 && bytes[3] == 0) return "UTF-16LE";
  if (bytes[0] == 0 && bytes[1] != 0 && bytes[2] == 0 && bytes[3] != 0) return "UTF-16BE";
  return nullptr;
}

[[noreturn]] void refuse(const std::string& file, std::string_view before, const char* problem,
                         const char* fix = kSaveAgain) {
  const auto line = static_cast<std::uint32_t>(std::count(before.begin(), before.end(), '\n') + 1);
  throw UserError({{file, line, problem, fix}});
}

/// Whether some line holds characters that are well-formed UTF-8, which Windows-1252 hardly ever is.
bool has_utf8_line(std::string_view text) {
  while (!text.empty()) {
    const auto line = take_line(text);
    if (!is_ascii(line) && convert(line, "UTF-8").whole) return true;
  }
  return false;
}

std::string to_utf8(std::string bytes, const std::string& file) {
  if (const char* encoding = utf16_encoding(bytes)) {
    auto converted = convert(bytes, encoding);
    if (!converted.whole) refuse(file, converted.text, "this UTF-16 text is damaged or cut short");
    return std::move(converted.text);
  }
  if (is_ascii(bytes) || contains(bytes, '\0')) return bytes;
  const auto as_utf8 = convert(bytes, "UTF-8");
  if (as_utf8.whole) return bytes;
  if (has_utf8_line(bytes)) refuse(file, as_utf8.text, "this line is not UTF-8, though other lines are");
  auto converted = convert(bytes, "WINDOWS-1252");
  if (!converted.whole) refuse(file, converted.text, "this line is not UTF-8, UTF-16 or Windows-1252");
  return std::move(converted.text);
}

void unify_line_ends(std::string& text) {
  std::size_t kept = text.find('\r');
  if (kept == std::string::npos) return;
  for (std::size_t i = kept; i < text.size(); ++i) {
    if (text[i] != '\r') {
      text[kept++] = text[i];
    } else if (text[i + 1] != '\n') {
      text[kept++] = '\n';
    }
  }
  text.resize(kept);
}

std::string fix_for_missing(const std::string& path) {
  const std::string name = path.substr(path.rfind('/') + 1);
  auto siblings = list_folder(parent_folder(path)).value_or(std::vector<std::string>{});
  std::erase(siblings, name);  // A broken link.
  const bool lacks_ending = std::binary_search(siblings.begin(), siblings.end(), name + ".toml");
  const auto guess = lacks_ending ? name + ".toml" : closest(name, siblings);
  return guess ? fmt::format("did you mean `{}`?", printable(*guess)) : "check the path";
}

}  // namespace

std::string read_bytes(const std::string& path, Bytes limit) {
  const auto unreadable = [&](const std::string& why, std::string fix) {
    return UserError(fmt::format("cannot read {}: {}", excerpt(path), why), std::move(fix));
  };
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) {
    const std::string why = describe_errno(errno);
    throw unreadable(why, fix_for_missing(path));
  }
  if (!S_ISREG(status.st_mode))
    throw unreadable(S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a file",
                     "give the path of a file");
  if (Bytes{status.st_size} > limit) {
    throw unreadable(
        fmt::format("it holds {}, and the limit is {}", to_string(Bytes{status.st_size}), to_string(limit)),
        "check that it is the right file, or split it");
  }
  auto bytes = read_file(path);
  if (!bytes) throw unreadable(describe_errno(errno), "check its permissions");
  return std::move(*bytes);
}

std::string decode_text(std::string bytes, const std::string& file) {
  std::string text = to_utf8(std::move(bytes), file);
  if (const auto zero = text.find('\0'); zero != std::string::npos) {
    refuse(file, std::string_view(text).substr(0, zero),
           "this is not text: it holds a zero byte, as a spreadsheet or a compressed file does",
           "save it as plain text in UTF-8: export it as CSV or TSV, or gunzip it");
  }
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  if (text.ends_with('\x1A')) text.pop_back();  // DOS's end of file.
  unify_line_ends(text);
  return text;
}

std::string_view trim_blanks(std::string_view text) {
  // After the ASCII ones: no-break space, zero-width space, and the mark of a file joined on.
  constexpr std::array blanks{" "sv, "\t"sv, "\n"sv, "\xC2\xA0"sv, "\xE2\x80\x8B"sv, kByteOrderMark};
  const auto visible = [](char c) { return c > ' ' && c < '\x7F'; };
  for (std::size_t before = 0; text.size() != before && !text.empty();) {
    if (visible(text.front()) && visible(text.back())) break;
    before = text.size();
    for (const auto blank : blanks) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return text;
}

std::string_view take_line(std::string_view& text) {
  const auto line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(text.size(), line.size() + 1));
  return line;
}

}  // namespace packrun
