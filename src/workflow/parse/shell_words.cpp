#include "packrun/workflow/shell_words.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "packrun/base/ranges.h"
#include "packrun/base/text.h"
#include "packrun/workflow/bounds.h"

namespace packrun::workflow {
namespace {

class ScriptSplitter {
 public:
  /// The script is `text` from `at` on, up to a `closer` that is not nested.
  ScriptSplitter(std::string_view text, std::size_t at, char closer, std::size_t depth, ShellScript& script)
      : text_(text), at_(at), closer_(closer), depth_(depth), script_(script) {}

  /// Returns the place after the closer.
  std::size_t split() {
    while (at_ < text_.size()) {
      const char c = text_[at_++];
      if (c == closer_ && !(c == ')' && open_brackets_ > 0)) break;
      take(c);
    }
    end_command();
    return at_;
  }

 private:
  enum class Target { word, input, output, here_document, ignored };

  bool skip(char c) { return at_ < text_.size() && text_[at_] == c && ++at_ > 0; }
  std::string& word() { return word_ ? *word_ : word_.emplace(); }
  void add_literal(char c) { word().append(c == '$' ? 2 : 1, c); }

  void take(char c) {
    if (c == '#' && !word_) {
      at_ = std::min(text_.find('\n', at_), text_.size());
      return;
    }
    if (c == ' ' || c == '\t') return end_word();
    if (c != '\n') script_.final_ampersand = std::string_view::npos;
    if (c == '<' || c == '>' || (c == '&' && skip('>'))) return take_redirection(c);
    if (contains(";&|()\n", c)) return take_separator(c);
    if (c == '\'') {
      while (at_ < text_.size() && text_[at_] != '\'') add_literal(text_[at_++]);
      word();
      skip('\'');
    } else if (c == '"') {
      for (word(); at_ < text_.size() && !skip('"');) take_in_word(text_[at_++]);
    } else {
      take_in_word(c);
    }
  }

  void take_in_word(char c) {
    if (c == '\\') {
      if (at_ < text_.size() && !skip('\n')) add_literal(text_[at_++]);
    } else if ((c == '`' || (c == '$' && skip('('))) && depth_ < bounds::kNesting) {
      ShellScript arithmetic;  // Its words are no commands.
      const bool is_arithmetic = c == '$' && text_.substr(at_).starts_with('(');
      at_ = ScriptSplitter(text_, at_, c == '`' ? '`' : ')', depth_ + 1, is_arithmetic ? arithmetic : script_)
                .split();
      word() += "$$()";
    } else {
      word() += c;
    }
  }

  void take_separator(char c) {
    end_command();
    open_brackets_ += c == '(' ? 1 : c == ')' ? -1 : 0;
    if (c == '&' && !skip('&') && depth_ == 0) script_.final_ampersand = at_ - 1;
    if (c != '\n') return;
    for (const std::string& end : std::exchange(here_documents_, {})) {
      for (bool ended = false; !ended && at_ < text_.size();) {
        const std::string_view line = text_.substr(at_, text_.find('\n', at_) - at_);
        at_ += line.size() + 1;
        ended = trim(line) == end;
      }
    }
  }

  void take_redirection(char c) {
    if (word_ && parse_integer(*word_)) word_.reset();  // The number of a descriptor.
    end_word();
    if (c == '<' && skip('<')) {
      target_ = skip('<') ? Target::ignored : Target::here_document;
      skip('-');
      return;
    }
    while (skip('>') || skip('|')) continue;
    target_ = skip('&') ? Target::ignored : c == '<' ? Target::input : Target::output;
  }

  void end_word() {
    if (!word_) return;
    std::string text = *std::exchange(word_, std::nullopt);
    switch (std::exchange(target_, Target::word)) {
      case Target::word:
        return command_.words.push_back(std::move(text));
      case Target::input:
        command_.input = std::move(text);
        return;
      case Target::output:
        return command_.outputs.push_back(std::move(text));
      case Target::here_document:
        return here_documents_.push_back(std::move(text));
      case Target::ignored:
        return;
    }
  }

  void end_command() {
    end_word();
    target_ = Target::word;
    if (!command_.words.empty() || !command_.outputs.empty()) script_.commands.push_back(std::move(command_));
    command_ = {};
  }

  std::string_view text_;
  std::size_t at_;
  char closer_;
  std::size_t depth_;
  ShellScript& script_;
  ShellCommand command_;
  std::optional<std::string> word_;
  Target target_ = Target::word;
  std::vector<std::string> here_documents_;  // The words that end those which begin after this line.
  int open_brackets_ = 0;
};

}  // namespace

ShellScript split_script(std::string_view script) {
  ShellScript result;
  ScriptSplitter(script, 0, '\0', 0, result).split();
  return result;
}

}  // namespace packrun::workflow
