#include "protocol.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <iostream>
#include <sstream>
#include <stdexcept>
#include <system_error>

namespace chunked_std {
namespace {

constexpr int answers = 3;

char next_mark(std::istream& in) {
  char mark = '\0';
  in >> mark;
  return mark;
}

void require(bool holds) {
  if (!holds) throw std::runtime_error("the task is not a JSON object of strings");
}

/// Escapes are kept as written: a chunk's variables hold only digits, commas and underscores.
std::string read_string(std::istream& in) {
  require(next_mark(in) == '"');
  std::string text;
  for (char c = 0; in.get(c) && c != '"';) {
    text += c;
    if (c == '\\' && in.get(c)) text += c;
  }
  require(in.good());
  return text;
}

/// Not a JSON library, so that the example builds where there is only a compiler.
Variables parse_task(const std::string& line) {
  std::istringstream in(line);
  require(next_mark(in) == '{');
  Variables variables;
  char mark = ',';
  while (mark == ',') {
    const std::string name = read_string(in);
    require(next_mark(in) == ':');
    variables[name] = read_string(in);
    mark = next_mark(in);
  }
  require(mark == '}');
  return variables;
}

}  // namespace

void serve(const std::function<void(const Variables&)>& run) {
  if (fcntl(answers, F_GETFD) < 0) {
    throw std::invalid_argument("descriptor 3 is not open; run this in a step with `persistent = true`");
  }
  std::ios::sync_with_stdio(false);
  for (std::string line; std::getline(std::cin, line);) {
    std::string answer = "ok";
    try {
      run(parse_task(line));
    } catch (const std::exception& error) {
      answer = std::string("fail ") + error.what();
      std::replace(answer.begin(), answer.end(), '\n', ' ');
    }
    answer += '\n';
    std::cout.flush();  // What a task printed belongs in its own log.
    if (::write(answers, answer.data(), answer.size()) != static_cast<ssize_t>(answer.size())) {
      throw std::system_error(errno, std::generic_category(), "cannot answer on descriptor 3");
    }
  }
}

}  // namespace chunked_std
