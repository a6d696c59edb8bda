#include <fmt/core.h>

#include "cli/parser/command.h"
#include "packrun/base/text.h"

namespace packrun::cli {
namespace {

// File and task names never pass through `compgen -W`, which would expand them.
constexpr std::string_view kCompleter = R"bash(
_packrun_files() {
  compopt -o filenames 2>/dev/null
  mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "$@" -- "$word")
}

_packrun_tasks() {
  local task
  while IFS= read -r task; do
    [[ $task == "$word"* ]] && printf -v "COMPREPLY[${#COMPREPLY[@]}]" %q "$task"
  done < <("${COMP_WORDS[0]}" check "$1" --list 2>/dev/null | grep -F -m 2000 -e "$word")
}

_packrun() {
  local word=${COMP_WORDS[COMP_CWORD]} commands='' positionals=() given=() wanted='' index
  local -A options=()  # The name of each one's value, if it takes any.
  COMPREPLY=()
  if ((COMP_CWORD == 1)); then _packrun_describe; else _packrun_describe "${COMP_WORDS[1]}"; fi

  for ((index = 2; index < COMP_CWORD; index++)); do
    case ${COMP_WORDS[index]} in
      --) _packrun_files -c; return ;;
      =) wanted=${wanted:-VALUE} ;;  # Bash splits words there.
      -*) wanted=${options[${COMP_WORDS[index]}]-} ;;
      *) [[ $wanted ]] || given+=("${COMP_WORDS[index]}"); wanted='' ;;
    esac
  done
  [[ $word == = ]] && word=''

  if [[ $word == -* ]]; then
    mapfile -t COMPREPLY < <(compgen -W "--help ${!options[*]}" -- "$word" | sort -u)
    return
  fi
  case ${wanted:-${positionals[${#given[@]}]-}} in
    COMMAND) mapfile -t COMPREPLY < <(compgen -W "$commands" -- "$word") ;;
    WF) _packrun_files -d; _packrun_files -f -X '!*.toml' ;;
    DIR) _packrun_files -d ;;
    FILE) _packrun_files -f ;;
    TASK | PATTERN) ((${#given[@]} == 0)) || _packrun_tasks "${given[0]/#\~\//$HOME/}" ;;
  esac
  return 0
}

complete -F _packrun packrun
)bash";

std::string assignment_of(const std::vector<Option>& options) {
  std::vector<std::string> entries;
  for (const auto& option : options) {
    for (const auto name : split(option.names, ',')) {
      entries.push_back(fmt::format("[{}]={}", name, shell_quote(option.value_name)));
    }
  }
  return fmt::format("options=({})", join(entries, " "));
}

}  // namespace

std::string bash_completion(const std::vector<Command>& commands, const std::vector<Option>& global_flags) {
  std::string script = "# Bash completion for packrun, made by `packrun --bash-completion`.\n\n";
  script += "_packrun_describe() {\n  case ${1-} in\n";
  std::vector<std::string> names;
  for (const auto& command : commands) {
    names.push_back(command.name);
    std::vector<std::string> positionals;
    for (const auto& positional : command.positionals) positionals.push_back(shell_quote(positional.name));
    script += fmt::format("    {}) positionals=({}); {} ;;\n", command.name, join(positionals, " "),
                          assignment_of(command.options));
  }
  script += fmt::format("    '') positionals=(COMMAND); commands='{}'; {} ;;\n  esac\n}}\n", join(names, " "),
                        assignment_of(global_flags));
  return script.append(kCompleter);
}

}  // namespace packrun::cli
