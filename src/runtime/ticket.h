#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// What passes between a packrun that starts itself across a job, the supervisor, and its ranks. Rank 0
// may be on another machine, and launchers mangle exit statuses and turn signals into kills. But they all
// pass arguments on, standard input to rank 0, and standard output back.
namespace packrun::runtime {

/// Each rank's first argument.
struct Ticket {
  std::string token;  ///< Random. It marks the lines of standard output that are for the supervisor.
  int nodes = 0;      ///< How many the world must have.
  std::string interface;
};

/// The ticket and `words`, in a form in which no launcher takes any of them for its own.
std::vector<std::string> with_ticket(const Ticket& ticket, const std::vector<std::string>& words);
/// The reverse, in place. Leaves words with no ticket alone.
std::optional<Ticket> take_ticket(std::vector<std::string>& words);

/// A line from a rank to the supervisor.
struct Word {
  enum class Kind : char {
    misfit = 'm',   ///< This launcher does not suit; `text` says why.
    refused = 'r',  ///< No launcher would; `text` says why.
    up = 'u',       ///< The master is about to start.
    heard = 'h',    ///< The master has the stop signal.
    status = 's',   ///< The master has ended; `text` is its exit status.
    ragged = 'x',   ///< Some rank is dead or hung, so the launcher may never end.
  };
  Kind kind = Kind::up;
  std::string text;
};

std::string to_line(const Ticket& ticket, const Word& word);
/// The launcher may have put a label before it.
std::optional<Word> find_word(const Ticket& ticket, std::string_view line);

/// The supervisor writes one byte to standard input for each stop signal, after one that says it is there.
constexpr char kSupervisorIsThere = '.';
constexpr char to_byte(int signal) { return static_cast<char>('A' + signal); }
constexpr int to_signal(char byte) { return byte - 'A'; }

}  // namespace packrun::runtime
