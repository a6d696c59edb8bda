#include "runtime/ticket.h"

#include <fmt/core.h>

#include "packrun/base/text.h"

namespace packrun::runtime {
namespace {

constexpr std::string_view kTicketPrefix = "--launched=";
constexpr char kEscape = '%';

/// `:` separates programs, an empty word gets lost, and mpirun looks for `--mca` among all arguments.
bool needs_escape(const std::string& word) {
  return word.empty() || word == ":" || word.starts_with(kEscape) ||
         (word.starts_with('-') && word.ends_with("mca"));
}

}  // namespace

std::vector<std::string> with_ticket(const Ticket& ticket, const std::vector<std::string>& words) {
  std::vector<std::string> all{
      fmt::format("{}{},{},{}", kTicketPrefix, ticket.token, ticket.nodes, ticket.interface)};
  for (const auto& word : words) all.push_back(needs_escape(word) ? kEscape + word : word);
  return all;
}

std::optional<Ticket> take_ticket(std::vector<std::string>& words) {
  if (words.empty() || !words.front().starts_with(kTicketPrefix)) return std::nullopt;
  const auto fields = split(std::string_view(words.front()).substr(kTicketPrefix.size()), ',');
  const auto nodes = fields.size() == 3 ? parse_integer(fields[1]) : std::nullopt;
  if (!nodes) return std::nullopt;
  Ticket ticket{std::string(fields[0]), static_cast<int>(*nodes), std::string(fields[2])};
  words.erase(words.begin());
  for (auto& word : words) {
    if (word.starts_with(kEscape)) word.erase(0, 1);
  }
  return ticket;
}

std::string to_line(const Ticket& ticket, const Word& word) {
  return fmt::format("{}:{}{}\n", ticket.token, static_cast<char>(word.kind), printable(word.text));
}

std::optional<Word> find_word(const Ticket& ticket, std::string_view line) {
  const std::string mark = ticket.token + ':';
  const std::size_t start = line.find(mark);
  if (start == std::string_view::npos || start + mark.size() == line.size()) return std::nullopt;
  const std::string_view rest = line.substr(start + mark.size());
  return Word{static_cast<Word::Kind>(rest.front()), std::string(trim(rest.substr(1)))};
}

}  // namespace packrun::runtime
